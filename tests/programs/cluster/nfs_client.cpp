// nfs_client SERVER_FOLDER MOUNT_POINT: shows a folder as one NFS client would.
//
// A missing name stays missing, and a file's attributes stay as they were, until this client opens
// or changes them. Renames take no flags. These variables make it worse:
//   LATENCY_MS  each trip to the server takes so long
//   NO_LINKS    there are no hard links
//   QUOTA       bytes beyond so many are taken, but lost; only close and fsync say so
//   OWN_CLOCK   files are stamped by this host's clock, so many seconds ahead, as on Lustre
#define FUSE_USE_VERSION 31
#include <dirent.h>
#include <fuse.h>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <unistd.h>

using std::string;

static string server;
static long latency_ms, has_no_links, quota, own_clock;

static std::mutex cache_mutex;
static std::map<string, std::set<string>> missing_by_folder;
static std::map<string, struct stat> attributes;
static std::set<int> failed_files;
static long written;

static string folder_of(const string &path) { return path.substr(0, std::max<size_t>(1, path.rfind('/'))); }

// Makes the trip, and gives the path as the server has it.
static string ask(const char *path) {
    if (latency_ms) usleep(1000 * latency_ms);
    return server + path;
}

static int answer(long result) { return result < 0 ? -errno : 0; }

static void stamp(const char *path) {
    timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    now.tv_sec += own_clock;
    timespec times[] = {now, now};
    if (own_clock) utimensat(AT_FDCWD, (server + path).c_str(), times, AT_SYMLINK_NOFOLLOW);
}

static int changed(const char *path, long result) {
    int error = answer(result);
    std::lock_guard lock(cache_mutex);
    attributes.erase(path);
    missing_by_folder[folder_of(path)].erase(path);
    return error;
}

static int stamped(const char *path, long result) {
    int error = changed(path, result);
    if (!error) stamp(path);
    return error;
}

static int get_attributes(const char *path, struct stat *found, fuse_file_info *file) {
    if (file) return answer(fstat(file->fh, found));
    int error = answer(lstat((server + path).c_str(), found));
    std::lock_guard lock(cache_mutex);
    auto &missing = missing_by_folder[folder_of(path)];
    if (error == -ENOENT) missing.insert(path);
    if (missing.count(path)) return -ENOENT;
    if (error || !S_ISREG(found->st_mode)) return error;
    auto &known = attributes[path];
    if (known.st_ino != found->st_ino || !known.st_nlink) known = *found;
    *found = known;
    return 0;
}

static int list(const char *path, void *buffer, fuse_fill_dir_t add, off_t, fuse_file_info *, fuse_readdir_flags) {
    DIR *folder = opendir(ask(path).c_str());
    if (!folder) return -errno;
    {
        std::lock_guard lock(cache_mutex);
        missing_by_folder.erase(path);
    }
    while (dirent *entry = readdir(folder)) {
        struct stat kind = {};
        kind.st_ino = entry->d_ino, kind.st_mode = DTTOIF(entry->d_type);
        add(buffer, entry->d_name, &kind, 0, {});
    }
    return answer(closedir(folder));
}

static int open_file(const char *path, mode_t mode, fuse_file_info *file) {
    int descriptor = open(ask(path).c_str(), file->flags, mode);
    file->fh = descriptor, file->direct_io = 1;
    return file->flags & O_ACCMODE ? stamped(path, descriptor) : changed(path, descriptor);
}

static int write_file(const char *path, const char *bytes, size_t size, off_t offset, fuse_file_info *file) {
    {
        std::lock_guard lock(cache_mutex);
        if (quota && (written += size) > quota) return failed_files.insert(file->fh), size;
    }
    ssize_t result = pwrite(file->fh, bytes, size, offset);
    return stamped(path, result) ?: result;
}

static int flush(const char *, fuse_file_info *file) {
    std::lock_guard lock(cache_mutex);
    return failed_files.erase(file->fh) ? -EDQUOT : 0;
}

int main(int, char **arguments) {
    auto setting = [](const char *name) { return getenv(name) ? atol(getenv(name)) : 0; };
    latency_ms = setting("LATENCY_MS"), has_no_links = setting("NO_LINKS");
    quota = setting("QUOTA"), own_clock = setting("OWN_CLOCK");
    server = arguments[1];
    umask(0);

    fuse_operations on = {};
    on.init = [](fuse_conn_info *, fuse_config *config) -> void * {
        config->entry_timeout = config->attr_timeout = config->negative_timeout = 0;
        config->use_ino = 1;
        return nullptr;
    };
    on.getattr = get_attributes, on.readdir = list, on.create = open_file, on.write = write_file, on.flush = flush;
    on.open = [](const char *path, fuse_file_info *file) { return open_file(path, 0, file); };
    on.fsync = [](const char *path, int, fuse_file_info *file) { return flush(path, file); };
    on.release = [](const char *, fuse_file_info *file) { return answer(close(file->fh)); };
    on.read = [](const char *, char *bytes, size_t size, off_t offset, fuse_file_info *file) -> int {
        ssize_t result = pread(file->fh, bytes, size, offset);
        return answer(result) ?: result;
    };
    on.readlink = [](const char *path, char *target, size_t size) {
        ssize_t length = readlink(ask(path).c_str(), target, size - 1);
        target[std::max<ssize_t>(length, 0)] = 0;
        return answer(length);
    };
    on.mkdir = [](const char *path, mode_t mode) { return stamped(path, mkdir(ask(path).c_str(), mode)); };
    on.rmdir = [](const char *path) { return changed(path, rmdir(ask(path).c_str())); };
    on.unlink = [](const char *path) { return changed(path, unlink(ask(path).c_str())); };
    on.symlink = [](const char *target, const char *path) { return changed(path, symlink(target, ask(path).c_str())); };
    on.link = [](const char *from, const char *path) {
        return has_no_links ? -EPERM : changed(path, link((server + from).c_str(), ask(path).c_str()));
    };
    on.rename = [](const char *from, const char *path, unsigned flags) {
        return flags ? -EINVAL : changed(path, rename((server + from).c_str(), ask(path).c_str()));
    };
    on.truncate = [](const char *path, off_t size, fuse_file_info *) {
        return stamped(path, truncate(ask(path).c_str(), size));
    };
    on.utimens = [](const char *path, const timespec *times, fuse_file_info *) {
        return stamped(path, utimensat(AT_FDCWD, ask(path).c_str(), times, AT_SYMLINK_NOFOLLOW));
    };
    char foreground[] = "-f", threads[] = "-omax_idle_threads=10", *words[] = {arguments[0], foreground, threads, arguments[2]};
    return fuse_main(4, words, &on, nullptr);
}
