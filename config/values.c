#include "config/values.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"
#define HEX_DIGITS "0123456789abcdefABCDEF"
#define BLANKS " \t"
#define FRACTION_DIGITS_MAX 6

// Reads digits and moves `*text` past them. Fails if there are none, or too many.
static bool take_digits(const char **text, uint64_t *value)
{
    size_t count = strspn(*text, DIGITS);
    if (count == 0 || count > 19) {
        return false;
    }
    *value = strtoull(*text, NULL, 10);
    *text += count;
    return true;
}

// A number with an optional fraction, and the unit that follows it.
struct quantity {
    unsigned __int128 numerator;
    uint64_t denominator;
    const char *unit;
};

static bool parse_quantity(const char *text, struct quantity *quantity)
{
    uint64_t whole = 0;
    if (!take_digits(&text, &whole)) {
        return false;
    }
    *quantity = (struct quantity){.numerator = whole, .denominator = 1};
    if (*text == '.') {
        size_t count = strspn(++text, DIGITS);
        if (count == 0 || count > FRACTION_DIGITS_MAX) {
            return false;
        }
        for (size_t i = 0; i < count; i++) {
            quantity->numerator = quantity->numerator * 10 + (*text++ - '0');
            quantity->denominator *= 10;
        }
    }
    quantity->unit = text + strspn(text, BLANKS);
    return true;
}

static bool scale_quantity(const struct quantity *quantity, uint64_t unit, uint64_t *value)
{
    if (unit == 0 || quantity->numerator / quantity->denominator >= UINT64_MAX / unit) {
        return false;
    }
    *value = (uint64_t)(quantity->numerator * unit / quantity->denominator);
    return true;
}

static bool is_one_of(const char *text, const char *const *words)
{
    for (; *words != NULL; words++) {
        if (strcasecmp(text, *words) == 0) {
            return true;
        }
    }
    return false;
}

#define IS_ONE_OF(text, ...) is_one_of(text, (const char *const[]){__VA_ARGS__, NULL})

int config_parse_number(const char *text, uint32_t least, uint32_t most, uint32_t *number,
                        struct error *error)
{
    const char *rest = text;
    uint64_t value = 0;
    if (!take_digits(&rest, &value) || *rest != '\0' || value < least || value > most) {
        return error_set(error, -EINVAL, "\"%.64s\" is not a whole number from %u to %u", text,
                         least, most);
    }
    *number = (uint32_t)value;
    return 0;
}

int config_parse_flag(const char *text, bool *flag, struct error *error)
{
    *flag = IS_ONE_OF(text, "yes", "y", "true", "on", "1");
    if (!*flag && !IS_ONE_OF(text, "no", "n", "false", "off", "0")) {
        return error_set(error, -EINVAL, "\"%.64s\" is neither yes nor no", text);
    }
    return 0;
}

// Returns 0 for an unknown unit.
static uint64_t size_unit(const char *unit, uint64_t step_with_b)
{
    static const char prefixes[] = "KMGTP";
    if (IS_ONE_OF(unit, "", "B", "bytes")) {
        return 1;
    }
    const char *prefix = strchr(prefixes, toupper((unsigned char)unit[0]));
    if (prefix == NULL || !IS_ONE_OF(unit + 1, "", "i", "iB", "B")) {
        return 0;
    }
    uint64_t step = IS_ONE_OF(unit + 1, "B") ? step_with_b : KIB;
    uint64_t bytes = step;
    for (; prefix > prefixes; prefix--) {
        bytes *= step;
    }
    return bytes;
}

static int parse_size(const char *text, uint64_t step_with_b, uint64_t *bytes, struct error *error)
{
    struct quantity quantity;
    if (!parse_quantity(text, &quantity) ||
        !scale_quantity(&quantity, size_unit(quantity.unit, step_with_b), bytes)) {
        return error_set(error, -EINVAL, "\"%.64s\" is not a size, such as 64 MiB or 1.5G", text);
    }
    return 0;
}

int config_parse_size(const char *text, uint64_t *bytes, struct error *error)
{
    return parse_size(text, KIB, bytes, error);
}

int config_parse_label_size(const char *text, uint64_t *bytes, struct error *error)
{
    return parse_size(text, 1000, bytes, error);
}

int config_check_size(uint64_t bytes, uint64_t least, uint64_t most, struct error *error)
{
    if (bytes < least || bytes > most) {
        return error_set(error, -EINVAL, "%s is not from %s to %s", config_size_text(bytes).text,
                         config_size_text(least).text, config_size_text(most).text);
    }
    return 0;
}

#define MINUTE_MS ((uint64_t)60 * 1000)
#define HOUR_MS (60 * MINUTE_MS)
#define DAY_MS (24 * HOUR_MS)

static uint64_t duration_unit_ms(const char *unit)
{
    if (IS_ONE_OF(unit, "ms", "msec", "milliseconds")) {
        return 1;
    }
    if (IS_ONE_OF(unit, "s", "sec", "second", "seconds")) {
        return 1000;
    }
    if (IS_ONE_OF(unit, "min", "minute", "minutes")) {
        return MINUTE_MS;
    }
    if (IS_ONE_OF(unit, "h", "hour", "hours")) {
        return HOUR_MS;
    }
    return IS_ONE_OF(unit, "d", "day", "days") ? DAY_MS : 0;
}

int config_parse_duration(const char *text, uint32_t *milliseconds, struct error *error)
{
    struct quantity quantity;
    uint64_t value = 0;
    if (!parse_quantity(text, &quantity) ||
        !scale_quantity(&quantity, duration_unit_ms(quantity.unit), &value)) {
        return error_set(error, -EINVAL,
                         "\"%.64s\" is not a time with its unit, such as 1000 ms or 1.5 s", text);
    }
    if (value > UINT32_MAX) {
        return error_set(error, -EINVAL, "%.64s is too long a time", text);
    }
    *milliseconds = (uint32_t)value;
    return 0;
}

struct config_text config_duration_text(uint64_t milliseconds)
{
    static const struct {
        const char *name;
        uint64_t milliseconds;
    } units[] = {{"d", DAY_MS}, {"h", HOUR_MS}, {"min", MINUTE_MS}, {"s", 1000}, {"ms", 1}};
    size_t i = 0;
    while (i + 1 < ARRAY_LENGTH(units) && milliseconds < units[i].milliseconds) {
        i++;
    }
    struct config_text result;
    (void)snprintf(result.text, sizeof result.text, "%.3g %s",
                   (double)milliseconds / (double)units[i].milliseconds, units[i].name);
    return result;
}

int config_check_duration(uint32_t milliseconds, uint32_t least, uint32_t most, struct error *error)
{
    if (milliseconds < least || milliseconds > most) {
        return error_set(error, -EINVAL, "%s is not from %s to %s",
                         config_duration_text(milliseconds).text, config_duration_text(least).text,
                         config_duration_text(most).text);
    }
    return 0;
}

static bool take_plus(const char **text)
{
    *text += strspn(*text, BLANKS);
    if (**text != '+') {
        return false;
    }
    *text += 1 + strspn(*text + 1, BLANKS);
    return true;
}

int config_parse_stripe(const char *text, struct config_stripe *stripe, struct error *error)
{
    const char *rest = text;
    uint64_t data = 0;
    uint64_t parity = 0;
    if (!take_digits(&rest, &data) || !take_plus(&rest) || !take_digits(&rest, &parity) ||
        *rest != '\0') {
        return error_set(error, -EINVAL, "\"%.64s\" is not a stripe, such as 4+2", text);
    }
    if (data < CONFIG_DATA_PIECES_MIN || data > CONFIG_DATA_PIECES_MAX ||
        parity < CONFIG_PARITY_PIECES_MIN || parity > CONFIG_PARITY_PIECES_MAX) {
        return error_set(error, -EINVAL,
                         "%.64s is impossible: a stripe has %d to %d data pieces and %d to %d "
                         "parity pieces",
                         text, CONFIG_DATA_PIECES_MIN, CONFIG_DATA_PIECES_MAX,
                         CONFIG_PARITY_PIECES_MIN, CONFIG_PARITY_PIECES_MAX);
    }
    *stripe = (struct config_stripe){(uint32_t)data, (uint32_t)parity};
    return 0;
}

// Reads equal groups of hex digits. Only groups of two may lack a leading zero, as in 0:1b:2:...
static bool parse_mac_groups(const char *text, uint64_t *value)
{
    static const char separators[] = ":-. ";
    size_t groups = 1;
    for (const char *next = text; *next != '\0'; next++) {
        groups += strchr(separators, *next) != NULL;
    }
    if (CONFIG_MAC_BYTES % groups != 0) {
        return false;
    }
    size_t width = (size_t)2 * CONFIG_MAC_BYTES / groups;
    *value = 0;
    for (size_t group = 1; group <= groups; group++) {
        size_t count = strspn(text, HEX_DIGITS);
        if ((count != width && !(width == 2 && count == 1)) || count != strcspn(text, separators)) {
            return false;
        }
        *value = *value << (4 * width) | strtoull(text, NULL, 16);
        text += count + (group < groups);
    }
    return true;
}

int config_parse_mac(const char *text, struct config_mac *mac, struct error *error)
{
    uint64_t value = 0;
    if (!parse_mac_groups(text, &value)) {
        return error_set(error, -EINVAL,
                         "\"%.64s\" is not a MAC address, such as 3c:ec:ef:01:02:03", text);
    }
    for (size_t i = 0; i < CONFIG_MAC_BYTES; i++) {
        mac->bytes[i] = (uint8_t)(value >> (8 * (CONFIG_MAC_BYTES - 1 - i)));
    }
    if (value == 0 || (mac->bytes[0] & 1) != 0) {
        return error_set(error, -EINVAL, "%.64s is %s, which no network card has", text,
                         value == 0 ? "all zeros" : "a multicast address");
    }
    return 0;
}

int config_parse_address(const char *text, uint32_t *address, struct error *error)
{
    struct in_addr parsed;
    if (inet_pton(AF_INET, text, &parsed) != 1) {
        return error_set(error, -EINVAL,
                         "\"%.64s\" is not an IPv4 address, such as 10.0.0.1 (with no leading "
                         "zeros and no prefix length)",
                         text);
    }
    *address = ntohl(parsed.s_addr);
    return 0;
}

static bool parse_prefix(const char *text, uint32_t *bits)
{
    struct error ignored;
    uint32_t mask = 0;
    if (config_parse_address(text, &mask, &ignored) != 0) {
        return config_parse_number(text, 0, 32, bits, &ignored) == 0;
    }
    *bits = (uint32_t)__builtin_popcount(mask);
    return mask == config_subnet_mask((struct config_subnet){.prefix_bits = *bits});
}

int config_parse_subnet(const char *text, struct config_subnet *subnet, struct error *error)
{
    char address[INET_ADDRSTRLEN];
    size_t length = strcspn(text, "/");
    (void)snprintf(address, sizeof address, "%.*s", (int)length, text);
    subnet->prefix_bits = 32;
    if (length >= sizeof address || config_parse_address(address, &subnet->address, error) != 0 ||
        (text[length] == '/' && !parse_prefix(text + length + 1, &subnet->prefix_bits))) {
        return error_set(error, -EINVAL, "\"%.64s\" is not an IPv4 network, such as 10.0.0.0/24",
                         text);
    }
    if (!config_subnet_contains(*subnet, subnet->address)) {
        subnet->address &= config_subnet_mask(*subnet);
        return error_set(error, -EINVAL, "%s is a host within a network; the network is %s", text,
                         config_subnet_text(*subnet).text);
    }
    return 0;
}

int config_parse_name(const char *text, char name[CONFIG_NAME_BYTES], struct error *error)
{
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) ||
           (length > 0 && text[length] != '\0' && strchr("-_.", text[length]) != NULL)) {
        length++;
    }
    if (length == 0 || length >= CONFIG_NAME_BYTES || text[length] != '\0') {
        return error_set(error, -EINVAL,
                         "\"%.80s\" is not a name: use up to %d letters, digits, '-', '_' and '.', "
                         "beginning with a letter or digit",
                         text, CONFIG_NAME_BYTES - 1);
    }
    memcpy(name, text, length + 1);
    return 0;
}

void config_fold_name(char *name)
{
    for (; *name != '\0'; name++) {
        *name = (char)tolower((unsigned char)*name);
    }
}

struct config_text config_size_text(uint64_t bytes)
{
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    size_t unit = 0;
    double value = (double)bytes;
    for (; value >= 1000; unit++) {
        value /= 1024;
    }
    struct config_text result;
    (void)snprintf(result.text, sizeof result.text, "%.4g %s", value, units[unit]);
    return result;
}

struct config_text config_mac_text(const struct config_mac *mac)
{
    const uint8_t *bytes = mac->bytes;
    struct config_text result;
    (void)snprintf(result.text, sizeof result.text, "%02x:%02x:%02x:%02x:%02x:%02x", bytes[0],
                   bytes[1], bytes[2], bytes[3], bytes[4], bytes[5]);
    return result;
}

struct config_text config_address_text(uint32_t address)
{
    struct config_text result;
    inet_ntop(AF_INET, &(struct in_addr){htonl(address)}, result.text, sizeof result.text);
    return result;
}

struct config_text config_subnet_text(struct config_subnet subnet)
{
    struct config_text result = config_address_text(subnet.address);
    size_t length = strlen(result.text);
    (void)snprintf(result.text + length, sizeof result.text - length, "/%u", subnet.prefix_bits);
    return result;
}
