#include <Python.h>

/* The second interpreter is not traced, and must not be harmed. */
int main(void) {
    for (int round = 0; round < 2; round++) {
        Py_Initialize();
        PyRun_SimpleString("def step(): print('step')\nfor _ in range(3): step()");
        Py_Finalize();
    }
}
