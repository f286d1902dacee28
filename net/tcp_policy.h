// How long both real networks bear with a silent peer.
#pragma once

#include "base/common.h"

// An idle connection whose peer has gone ends after two minutes.
#define NET_KEEPALIVE_IDLE_SECONDS 60
#define NET_KEEPALIVE_INTERVAL_SECONDS 10
#define NET_KEEPALIVE_PROBES 6

// A closed stream has this long to deliver the bytes that it accepted.
#define NET_LINGER_TIME (60 * SECOND)
