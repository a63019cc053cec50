package servertest

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Certificate is its own authority, and serves for 127.0.0.1 or for a client.
type Certificate struct {
	Pair              tls.Certificate
	Pool              *x509.CertPool
	CertFile, KeyFile string
}

// NewCertificate writes a fresh one to a temporary folder.
func NewCertificate(t testing.TB) Certificate {
	t.Helper()
	public, private, keyErr := ed25519.GenerateKey(rand.Reader)
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	cert, certErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, marshalErr := x509.MarshalPKCS8PrivateKey(private)
	certPEM, keyPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
	pair, pairErr := tls.X509KeyPair(certPEM, keyPEM)
	dir := t.TempDir()
	c := Certificate{Pair: pair, Pool: x509.NewCertPool(), CertFile: filepath.Join(dir, "cert.pem"), KeyFile: filepath.Join(dir, "key.pem")}
	c.Pool.AppendCertsFromPEM(certPEM)
	if err := errors.Join(keyErr, certErr, marshalErr, pairErr, os.WriteFile(c.CertFile, certPEM, 0o600), os.WriteFile(c.KeyFile, keyPEM, 0o600)); err != nil {
		t.Fatal(err)
	}
	return c
}
