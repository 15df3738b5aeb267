/* Which sanitizer is built in, and telling AddressSanitizer about memory that Tare hands out itself. */
#ifndef TARE_BASE_SANITIZER_H
#define TARE_BASE_SANITIZER_H

#if defined(__has_feature)
#define TARE_HAS_FEATURE(name) __has_feature(name)
#else
#define TARE_HAS_FEATURE(name) 0
#endif

#if defined(__SANITIZE_THREAD__) || TARE_HAS_FEATURE(thread_sanitizer)
#define TARE_THREAD_SANITIZER 1
#else
#define TARE_THREAD_SANITIZER 0
#endif

#if defined(__SANITIZE_ADDRESS__) || TARE_HAS_FEATURE(address_sanitizer)
#define TARE_ADDRESS_SANITIZER 1
#include <sanitizer/asan_interface.h>
#define TARE_POISON(address, bytes) ASAN_POISON_MEMORY_REGION(address, bytes)
#define TARE_UNPOISON(address, bytes) ASAN_UNPOISON_MEMORY_REGION(address, bytes)
#else
#define TARE_ADDRESS_SANITIZER 0
#define TARE_POISON(address, bytes) ((void)(address), (void)(bytes))
#define TARE_UNPOISON(address, bytes) ((void)(address), (void)(bytes))
#endif

#define TARE_ANY_SANITIZER (TARE_ADDRESS_SANITIZER + TARE_THREAD_SANITIZER > 0)

#endif
