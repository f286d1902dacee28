// What lwIP needs to know about the compiler and the system.
#pragma once

#include <endian.h>
#include <stdint.h>

#include "base/common.h"

uint32_t lwip_port_random(void);

#define LWIP_RAND() lwip_port_random()
#define LWIP_PLATFORM_ASSERT(message) panic(__FILE__, __LINE__, message)
#define LWIP_PLATFORM_DIAG(arguments)

#define LWIP_DONT_PROVIDE_BYTEORDER_FUNCTIONS
#define lwip_htons(value) htobe16(value)
#define lwip_htonl(value) htobe32(value)
