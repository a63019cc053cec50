package driver

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
)

// readTLSOptions turns TLS on when any of its options is given, so that a
// forgotten tls=true never sends a password in the clear.
func (c *Config) readTLSOptions() {
	ca, cert, key, serverName := c.Text("tls_ca"), c.Text("tls_cert"), c.Text("tls_key"), c.Text("tls_server_name")
	implied := c.scheme.TLS || ca+cert+key+serverName != ""
	if !c.Bool("tls") && !implied {
		return
	}
	if c.Text("tls") == "false" {
		c.reject("tls", "true or left out, since the scheme or another option asks for TLS")
	}
	c.TLS = &tls.Config{MinVersion: tls.VersionTLS12, ServerName: serverName}
	if ca != "" {
		c.TLS.RootCAs = x509.NewCertPool()
		if !c.TLS.RootCAs.AppendCertsFromPEM(c.readPEM("tls_ca")) {
			c.reject("tls_ca", "a PEM file of certificates")
		}
	}
	if (cert == "") != (key == "") {
		c.reject("tls_cert", "given together with tls_key")
	} else if cert != "" {
		pair, err := tls.X509KeyPair(c.readPEM("tls_cert"), c.readPEM("tls_key"))
		if err != nil {
			c.reject("tls_cert", fmt.Sprintf("a PEM certificate that matches tls_key (%v)", err))
		}
		c.TLS.Certificates = []tls.Certificate{pair}
	}
}

func (c *Config) readPEM(option string) []byte {
	data, err := os.ReadFile(c.Text(option))
	if err != nil {
		// The path is left out: it may be a key that was pasted in its place.
		c.reject(option, fmt.Sprintf("the path of a readable file (%v)", errors.Unwrap(err)))
	}
	return bytes.TrimPrefix(data, []byte("\ufeff"))
}
