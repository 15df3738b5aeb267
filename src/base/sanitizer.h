/* Telling AddressSanitizer about memory that Tare hands out itself. Without it, these do nothing. */
#ifndef TARE_BASE_SANITIZER_H
#define TARE_BASE_SANITIZER_H

#if defined(__SANITIZE_ADDRESS__)
#define TARE_ADDRESS_SANITIZER 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define TARE_ADDRESS_SANITIZER 1
#endif
#endif

#ifdef TARE_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#define TARE_POISON(address, bytes) ASAN_POISON_MEMORY_REGION(address, bytes)
#define TARE_UNPOISON(address, bytes) ASAN_UNPOISON_MEMORY_REGION(address, bytes)
#else
#define TARE_ADDRESS_SANITIZER 0
#define TARE_POISON(address, bytes) ((void)(address), (void)(bytes))
#define TARE_UNPOISON(address, bytes) ((void)(address), (void)(bytes))
#endif

#endif
