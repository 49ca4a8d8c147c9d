// The OpenSSL that we bundle looks for certificate authorities in /usr/lib/ssl, which only Debian
// and its kin have. This points it at the system's, unless the user has chosen others.
#include <stdlib.h>
#include <unistd.h>

__attribute__((constructor)) static void find_system_certificates(void) {
  static const char *const files[] = {
      "/etc/ssl/certs/ca-certificates.crt",                 // Debian, Ubuntu, Arch
      "/etc/pki/tls/certs/ca-bundle.crt",                   // RHEL, openEuler, Amazon Linux
      "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // Fedora
      "/etc/ssl/ca-bundle.pem",                             // SUSE
      "/etc/ssl/cert.pem",
  };
  if (getenv("SSL_CERT_FILE") || getenv("SSL_CERT_DIR")) return;
  for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
    if (access(files[i], R_OK) != 0) continue;
    setenv("SSL_CERT_FILE", files[i], 0);
    return;
  }
}
