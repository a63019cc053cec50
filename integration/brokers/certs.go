package brokers

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"

	"software.sslmate.com/src/go-pkcs12"
)

// Certs holds the paths of PEM files made for one broker.
type Certs struct {
	// CA signed the server's and the client's certificates, and the broker trusts it.
	CA string
	// The server's certificate is for 127.0.0.1 and localhost.
	ServerCert, ServerKey string
	// The client's certificate has the name of [Admin] as its common name.
	ClientCert, ClientKey string

	// UntrustedCA signed only the untrusted client's certificate.
	UntrustedCA                             string
	UntrustedClientCert, UntrustedClientKey string

	dir         string
	roots       *x509.CertPool
	client      tls.Certificate
	serverFiles map[string][]byte // copied into the container
}

// TLSConfig returns a client configuration that trusts CA and shows no certificate.
func (c *Certs) TLSConfig() *tls.Config {
	return &tls.Config{RootCAs: c.roots, ServerName: "127.0.0.1"}
}

// MutualTLSConfig is like [Certs.TLSConfig], and shows the client's certificate.
func (c *Certs) MutualTLSConfig() *tls.Config {
	config := c.TLSConfig()
	config.Certificates = []tls.Certificate{c.client}
	return config
}

// keyStorePassword guards the PKCS #12 files, which Java will not read without one.
const keyStorePassword = "changeit"

func newCerts() (*Certs, error) {
	ca, client, err := newAuthority("Ferry test CA")
	if err != nil {
		return nil, err
	}
	untrustedCA, untrustedClient, err := newAuthority("Ferry untrusted CA")
	if err != nil {
		return nil, err
	}
	server, err := issue(ca, &x509.Certificate{
		Subject:     pkix.Name{CommonName: "localhost"},
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	})
	if err != nil {
		return nil, err
	}
	keyStore, err := pkcs12.Modern2023.Encode(server.key, server.cert, nil, keyStorePassword)
	if err != nil {
		return nil, err
	}
	trustStore, err := pkcs12.Modern2023.EncodeTrustStore([]*x509.Certificate{ca.cert}, keyStorePassword)
	if err != nil {
		return nil, err
	}

	c := &Certs{
		roots:  x509.NewCertPool(),
		client: tls.Certificate{Certificate: [][]byte{client.cert.Raw}, PrivateKey: client.key},
		serverFiles: map[string][]byte{
			"ca.pem":         ca.certPEM,
			"server.pem":     server.certPEM,
			"server-key.pem": server.keyPEM,
			"keystore.p12":   keyStore,
			"truststore.p12": trustStore,
		},
	}
	c.roots.AddCert(ca.cert)
	if c.dir, err = os.MkdirTemp("", certsDirPrefix); err != nil {
		return nil, err
	}
	write := func(name string, content []byte) string {
		path := filepath.Join(c.dir, name)
		err = errors.Join(err, os.WriteFile(path, content, 0o600))
		return path
	}
	c.CA = write("ca.pem", ca.certPEM)
	c.ServerCert = write("server.pem", server.certPEM)
	c.ServerKey = write("server-key.pem", server.keyPEM)
	c.ClientCert = write("client.pem", client.certPEM)
	c.ClientKey = write("client-key.pem", client.keyPEM)
	c.UntrustedCA = write("untrusted-ca.pem", untrustedCA.certPEM)
	c.UntrustedClientCert = write("untrusted-client.pem", untrustedClient.certPEM)
	c.UntrustedClientKey = write("untrusted-client-key.pem", untrustedClient.keyPEM)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(c.dir))
	}
	return c, nil
}

const certsDirPrefix = "ferry-certs-"

// An identity is a certificate and its key.
type identity struct {
	cert            *x509.Certificate
	key             *ecdsa.PrivateKey
	certPEM, keyPEM []byte
}

// newAuthority returns a CA and a client that it signed.
func newAuthority(name string) (ca, client *identity, err error) {
	ca, err = issue(nil, &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	})
	if err != nil {
		return nil, nil, err
	}
	client, err = issue(ca, &x509.Certificate{
		Subject:     pkix.Name{CommonName: Admin.Name},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
	return ca, client, err
}

// issue makes a certificate signed by issuer, or by itself if issuer is nil.
func issue(issuer *identity, template *x509.Certificate) (*identity, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	if issuer == nil {
		issuer = &identity{cert: template, key: key}
	}
	template.NotBefore = time.Now().Add(-time.Hour) // Docker's VM may have a clock of its own.
	template.NotAfter = time.Now().AddDate(1, 0, 0)
	certDER, err := x509.CreateCertificate(rand.Reader, template, issuer.cert, key.Public(), issuer.key)
	if err != nil {
		return nil, err
	}
	cert, err := x509.ParseCertificate(certDER)
	if err != nil {
		return nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	return &identity{
		cert:    cert,
		key:     key,
		certPEM: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		keyPEM:  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}),
	}, nil
}
