#include "boot/console.h"

#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "admin/output.h"
#include "base/memory.h"
#include "base/wire.h"

#define QUEUE_BYTES (32 * KIB)
#define LINE_BYTES 1024

// Lines gather in one buffer while the thread writes the other.
struct console {
    int file;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct wire_writer queue;
    size_t dropped;
    bool writing;
    uint8_t buffers[2][QUEUE_BYTES];
};

static void write_all(int file, const uint8_t *bytes, size_t size)
{
    while (size > 0) {
        ssize_t written = write(file, bytes, size);
        if (written >= 0) {
            bytes += written;
            size -= (size_t)written;
        } else if (errno == EAGAIN || errno == EINTR) {
            (void)poll(&(struct pollfd){.fd = file, .events = POLLOUT}, 1, -1);
        } else {
            return;
        }
    }
}

// Writes "2027-01-02T15:04:05.678Z ", and returns its length.
static size_t stamp(char *line, size_t capacity)
{
    struct timespec now;
    struct tm parts;
    clock_gettime(CLOCK_REALTIME, &now);
    size_t length = strftime(line, capacity, "%FT%T", gmtime_r(&now.tv_sec, &parts));
    return length + (size_t)snprintf(line + length, capacity - length, ".%03dZ ",
                                     (int)(now.tv_nsec / MILLISECOND));
}

static void *write_for_ever(void *argument)
{
    struct console *console = argument;
    for (size_t spare = 1;; spare = 1 - spare) {
        pthread_mutex_lock(&console->lock);
        console->writing = false;
        pthread_cond_broadcast(&console->changed);
        while (console->queue.size == 0) {
            pthread_cond_wait(&console->changed, &console->lock);
        }
        struct wire_writer lines = console->queue;
        size_t dropped = console->dropped;
        console->queue = wire_writer(console->buffers[spare], QUEUE_BYTES);
        console->dropped = 0;
        console->writing = true;
        pthread_mutex_unlock(&console->lock);

        write_all(console->file, lines.start, lines.size);
        if (dropped > 0) {
            char line[LINE_BYTES];
            size_t length = stamp(line, sizeof line);
            length += (size_t)snprintf(line + length, sizeof line - length,
                                       "the console was too slow for %zu lines\n", dropped);
            write_all(console->file, (const uint8_t *)line, length);
        }
    }
    return NULL;
}

int console_create(int file, struct console **console, struct error *error)
{
    struct console *made = MEMORY_NEW(struct console);
    made->file = file;
    made->queue = wire_writer(made->buffers[0], QUEUE_BYTES);
    pthread_mutex_init(&made->lock, NULL);
    pthread_cond_init(&made->changed, NULL);
    pthread_t thread;
    int status = -pthread_create(&thread, NULL, write_for_ever, made);
    if (status != 0) {
        free(made);
        return error_set_errno(error, status, "cannot start the console's thread");
    }
    pthread_detach(thread);
    *console = made;
    return 0;
}

void console_print(struct console *console, const char *format, ...)
{
    char line[LINE_BYTES];
    size_t length = stamp(line, sizeof line);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line + length, sizeof line - length, format, arguments);
    va_end(arguments);
    output_make_plain(line);
    length = strlen(line);
    line[length++] = '\n';

    pthread_mutex_lock(&console->lock);
    wire_put_bytes(&console->queue, line, length);
    console->dropped += console->queue.failed;
    pthread_cond_broadcast(&console->changed);
    pthread_mutex_unlock(&console->lock);
}

void console_log(void *console, enum log_level level, const char *line)
{
    static const char *const prefixes[] = {
        [LOG_LEVEL_DEBUG] = "debug: ",
        [LOG_LEVEL_INFO] = "",
        [LOG_LEVEL_WARNING] = "warning: ",
        [LOG_LEVEL_ERROR] = "error: ",
    };
    console_print(console, "%s%s", prefixes[level], line);
}

void console_flush(struct console *console)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec++;
    pthread_mutex_lock(&console->lock);
    int status = 0;
    while (status == 0 && (console->writing || console->queue.size > 0)) {
        status = pthread_cond_timedwait(&console->changed, &console->lock, &deadline);
    }
    pthread_mutex_unlock(&console->lock);
}
