// Private stand-ins for what glibc has gained since 2.27, on x86-64. The system's static libraries (LLVM,
// libstdc++, libgcc) refer to these, whether or not our own code does. See OldGlibc.cmake.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define PRIVATE __attribute__((visibility("hidden")))

// The linker's --wrap sends calls here, and they go on to the function's first version.
#define USE_FIRST_VERSION(result, name, parameters, arguments) \
  result first_##name parameters;                              \
  __asm__(".symver first_" #name ", " #name "@GLIBC_2.2.5");   \
  PRIVATE result __wrap_##name parameters { return first_##name arguments; }

USE_FIRST_VERSION(double, exp, (double x), (x))
USE_FIRST_VERSION(double, exp2, (double x), (x))
USE_FIRST_VERSION(double, hypot, (double x, double y), (x, y))
USE_FIRST_VERSION(double, log, (double x), (x))
USE_FIRST_VERSION(double, log2, (double x), (x))
USE_FIRST_VERSION(double, pow, (double x, double y), (x, y))

// An old glibc then runs none of the program's own constructors, of which tools/main.cpp has none.
USE_FIRST_VERSION(int, __libc_start_main,
                  (void* main, int argc, char** argv, void* init, void* fini, void* loader_fini, void* stack),
                  (main, argc, argv, init, fini, loader_fini, stack))

// Lets libstdc++ skip atomics when it is true.
PRIVATE char __libc_single_threaded = 0;

PRIVATE int stat(const char* path, struct stat* status) {
  return syscall(SYS_newfstatat, AT_FDCWD, path, status, 0);
}
PRIVATE int fstat(int file, struct stat* status) { return syscall(SYS_fstat, file, status); }

PRIVATE int lstat(const char* path, struct stat* status) {
  return syscall(SYS_newfstatat, AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}

PRIVATE int fstatat(int folder, const char* path, struct stat* status, int flags) {
  return syscall(SYS_newfstatat, folder, path, status, flags);
}

PRIVATE int stat64(const char* path, struct stat64* status) { return stat(path, (struct stat*)status); }
PRIVATE int fstat64(int file, struct stat64* status) { return fstat(file, (struct stat*)status); }
PRIVATE int lstat64(const char* path, struct stat64* status) { return lstat(path, (struct stat*)status); }
PRIVATE int mknod(const char* path, mode_t mode, dev_t device) {
  return syscall(SYS_mknod, path, mode, device);
}

// LLVM asks only for its timing reports, which we never turn on.
PRIVATE struct mallinfo2 mallinfo2(void) { return (struct mallinfo2){0}; }

PRIVATE uint32_t arc4random(void) {
  uint32_t value = 0;
  if (getentropy(&value, sizeof value) != 0) abort();
  return value;
}

// Behind std::condition_variable's timed waits. The old call goes by the wall clock, and libstdc++ judges by
// its own clock afterwards whether the time is up.
PRIVATE int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock,
                                   const struct timespec* deadline) {
  const long kSecond = 1000000000;
  struct timespec now, wall;
  clock_gettime(clock, &now);
  clock_gettime(CLOCK_REALTIME, &wall);
  const long nanoseconds = wall.tv_nsec + deadline->tv_nsec - now.tv_nsec + kSecond;
  wall.tv_sec += deadline->tv_sec - now.tv_sec - 1 + nanoseconds / kSecond;
  wall.tv_nsec = nanoseconds % kSecond;
  return pthread_cond_timedwait(condition, mutex, &wall);
}

struct FrameSearch {
  uintptr_t address;
  void* frames;
};

static int search_object(struct dl_phdr_info* object, size_t size, void* argument) {
  (void)size;
  struct FrameSearch* search = argument;
  int found = 0;
  search->frames = NULL;
  for (const ElfW(Phdr)* part = object->dlpi_phdr; part != object->dlpi_phdr + object->dlpi_phnum; ++part) {
    const uintptr_t start = object->dlpi_addr + part->p_vaddr;
    if (part->p_type == PT_LOAD && search->address - start < part->p_memsz) found = 1;
    if (part->p_type == PT_GNU_EH_FRAME) search->frames = (void*)start;
  }
  return found;
}

// Its one caller is libgcc's unwinder, which reads no other field.
PRIVATE int _dl_find_object(void* address, struct dl_find_object* result) {
  struct FrameSearch search = {(uintptr_t)address, NULL};
  if (!dl_iterate_phdr(search_object, &search)) return -1;
  *result = (struct dl_find_object){.dlfo_eh_frame = search.frames};
  return 0;
}
