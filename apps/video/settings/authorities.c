#include "settings/authorities.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "files.h"

enum { MOST_AUTHORITY_BYTES = 16 << 20 };

static const char *fault_of(file_bytes file) {
  const char *text = (const char *)file.data, *first = strstr(text, "-----BEGIN CERTIFICATE-----");
  if (first)
    return strstr(first, "-----END CERTIFICATE-----") ? NULL : "is cut short; copy it again";
  if (bytes_match(file, 0, "\xff\xfe") || bytes_match(file, 0, "\xfe\xff"))
    return "is in UTF-16; save it as UTF-8";
  if (strstr(text, "PRIVATE KEY-----")) return "is a private key; give the certificate instead";
  return "has no certificate in PEM form; convert it with 'openssl x509 -in FILE -out FILE.pem'";
}

outcome check_authorities(const char *path) {
  struct stat about;
  if (stat(path, &about) == 0 && S_ISFIFO(about.st_mode))
    return FAIL_USAGE("tls-ca: '%s' is a pipe, but each connection reads it again; give a file",
                      path);
  file_bytes file;
  PASS(read_file(path, MOST_AUTHORITY_BYTES, &file));
  const char *fault = fault_of(file);
  free(file.data);
  return fault ? FAIL_USAGE("tls-ca: '%s' %s", path, fault) : DONE;
}
