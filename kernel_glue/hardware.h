// What the kernel knows of the machine, from sysfs.
#pragma once

#include "base/common.h"

struct hardware_serial {
    char text[128];
};

// The system's serial number in SMBIOS, without the spaces around it. Empty if there is none. Only
// root can read it.
struct hardware_serial hardware_serial(void);

// How many NVMe controllers are on the PCI bus, whether or not they work.
uint32_t hardware_nvme_controller_count(void);
