#include "base/address.h"

#include <ctype.h>
#include <strings.h>

#include "arguments.h"
#include "base/lists.h"
#include "unicode.h"

bool is_url(const char *address) { return strstr(address, "://") != NULL; }

// Whether the parameter's name that ends at `equals` is one that cameras use for a secret.
static bool names_secret(const char *start, const char *equals) {
  static const char *const signs[] = {"pass", "pwd",    "psw",  "token",
                                      "key",  "secret", "auth", "sig"};
  for (const char *at = equals; at > start && !strchr("?&;/=", at[-1]);) {
    at--;
    for (size_t i = 0; i < COUNT_OF(signs); i++)
      if (strncasecmp(at, signs[i], strlen(signs[i])) == 0) return true;
  }
  return false;
}

const char *address_without_secrets(const char *address) {
  const char *scheme_end = strstr(address, "://"), *rest = scheme_end ? scheme_end + 3 : address;
  const char *shown = lasting("%.*s", (int)(rest - address), address);
  // People leave '@', '/' and '#' in passwords unescaped, so all up to the last '@' is hidden.
  const char *at_sign = strrchr(rest, '@'), *colon = strchr(rest, ':');
  const char *start = rest;
  bool has_user = at_sign && (scheme_end || (colon && colon < at_sign));
  for (const char *equals = strchr(rest, '='); has_user && equals && equals < at_sign;
       equals = strchr(equals + 1, '='))
    if (names_secret(start, equals)) return lasting("%s***", shown);
  if (has_user) {
    shown = lasting("%s***", shown);
    rest = at_sign;
  }
  for (const char *equals; (equals = strchr(rest, '='));) {
    bool secret = names_secret(start, equals);
    shown = lasting("%s%.*s%s", shown, (int)(equals + 1 - rest), rest, secret ? "***" : "");
    rest = equals + 1 + (secret ? strcspn(equals + 1, "&") : 0);
  }
  char *whole = lasting("%s%s", shown, rest);  // A path may be longer than printable() keeps.
  for (char *c = whole; *c; c++)
    if (iscntrl((unsigned char)*c)) *c = ' ';
  return whole;
}

static bool fits_name(uint32_t letter) {
  if (letter >= 0x80) return letter >= 0xa0 && letter < 0xfdd0;
  return isalnum((int)letter) || strchr("._-", (int)letter);
}

bool is_plain_name(const char *name) {
  if (!*name) return false;
  for (uint32_t letter; (letter = utf8_next(&name));)
    if (!fits_name(letter)) return false;
  return true;
}

const char *address_name(const char *address) {
  char *name = lasting("%s", address_without_secrets(address));
  if (is_url(name)) {
    name = strrchr(name, '@') ? strrchr(name, '@') + 1 : strstr(name, "://") + 3;
    name[strcspn(name, "?")] = 0;
  }
  for (size_t end = strlen(name); end > 1 && name[end - 1] == '/';) name[--end] = 0;
  if (!is_url(address)) {
    if (strrchr(name, '/')) name = strrchr(name, '/') + 1;
    if (strrchr(name, '.') > name) *strrchr(name, '.') = 0;
  }
  for (const char *at = name, *start = name; *at; start = at)
    if (!fits_name(utf8_next(&at))) memset(name + (start - name), '-', (size_t)(at - start));
  return *name ? name : "stream";
}

void percent_decode(char *text) {
  char *to = text;
  for (; *text; text++) {
    bool escaped =
        *text == '%' && isxdigit((unsigned char)text[1]) && isxdigit((unsigned char)text[2]);
    *to++ = (char)(escaped ? strtol((char[]){text[1], text[2], 0}, NULL, 16) : *text);
    if (escaped) text += 2;
  }
  *to = 0;
}

const char *address_resolve(const char *path, const char *beside) {
  if (starts_with(path, "file://")) {
    char *decoded = lasting("%s", path + strlen("file://"));
    percent_decode(decoded);
    path = decoded;
  }
  const char *slash = beside ? strrchr(beside, '/') : NULL;
  if (!slash || *path == '/' || same(path, "-") || is_url(path)) return lasting("%s", path);
  return lasting("%.*s/%s", (int)(slash - beside), beside, path);
}

bool split_host_and_port(const char *text, host_and_port *to) {
  bool bracketed = *text == '[';
  size_t length = strcspn(text + bracketed, bracketed ? "]" : ":");
  const char *rest = text + bracketed + length;
  if (!length || (bracketed && *rest++ != ']')) return false;
  to->host = lasting("%.*s", (int)length, text + bracketed);
  int64_t port = to->port;
  if (*rest == ':') rest = scan_count(rest + 1, 0, &port);
  to->port = (int)port;
  return rest && !*rest && port >= 0 && port <= 65535;
}
