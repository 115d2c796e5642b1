// A mutex is taken through the standard library and a wrapper, by two callers. One of them waits.
#include <unistd.h>

#include <mutex>
#include <thread>

std::mutex mutex;

void update(int microseconds) {
    std::lock_guard<std::mutex> guard(mutex); /* lock */
    usleep(microseconds);
}

void impatient() {
    usleep(100000);
    update(0); /* impatient */
}

int main() {
    std::thread other(impatient);
    update(700000);
    other.join();
}
