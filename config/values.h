// Single values, in the spellings that people type. The command line uses them too.
//
// The parsers return 0 or -EINVAL. An error quotes the text and says what was expected, and the
// caller adds where it stood.
#pragma once

#include "config/config.h"

int config_parse_number(const char *text, uint32_t least, uint32_t most, uint32_t *number,
                        struct error *error);
int config_parse_flag(const char *text, bool *flag, struct error *error);

// "64M", "64 MB" and "64 MiB" are all 64 * 2^20 bytes. A bare number is bytes.
int config_parse_size(const char *text, uint64_t *bytes, struct error *error);

// The same, except that "GB" and "TB" are powers of ten, as on a drive's label.
int config_parse_label_size(const char *text, uint64_t *bytes, struct error *error);

int config_check_size(uint64_t bytes, uint64_t least, uint64_t most, struct error *error);

// "1500ms" or "1.5 s". A bare number is refused, since it could be either.
int config_parse_duration(const char *text, uint32_t *milliseconds, struct error *error);
int config_check_duration(uint32_t milliseconds, uint32_t least, uint32_t most,
                          struct error *error);

// "4+2", within the limits of k and m.
int config_parse_stripe(const char *text, struct config_stripe *stripe, struct error *error);

int config_parse_mac(const char *text, struct config_mac *mac, struct error *error);
int config_parse_address(const char *text, uint32_t *address, struct error *error);

// "10.0.0.0/24", "10.0.0.0/255.255.255.0", or one address.
int config_parse_subnet(const char *text, struct config_subnet *subnet, struct error *error);

// Letters, digits, '-', '_' and '.', beginning with a letter or digit. Letter case is kept.
int config_parse_name(const char *text, char name[CONFIG_NAME_BYTES], struct error *error);

// Makes letters lower case.
void config_fold_name(char *name);

// Returned by value, so that `config_size_text(bytes).text` can be an argument.
struct config_text {
    char text[32];
};

struct config_text config_size_text(uint64_t bytes);            // "64 MiB", "27.94 TiB"
struct config_text config_duration_text(uint64_t milliseconds); // "1.5 s", "7 d"
struct config_text config_mac_text(const struct config_mac *mac);
struct config_text config_address_text(uint32_t address);
struct config_text config_subnet_text(struct config_subnet subnet);
