package brokers

import (
	"bytes"
	"embed"
	"path"
	"text/template"

	"github.com/testcontainers/testcontainers-go"
)

// The harness brings its own configuration and start script, so that the
// official images and the stand-ins differ as little as possible.
//
//go:embed config
var configFS embed.FS

// configDir holds the files of config/NAME and the server's keys inside the container.
const configDir = "/etc/ferry"

// configData is what the templates in config see.
type configData struct {
	options
	Admin, Limited User
	ports          map[Endpoint]portPair
}

// HostPort returns an endpoint's port on the host, or zero.
func (d configData) HostPort(e Endpoint) int { return d.ports[e].host }

// ContainerPort returns an endpoint's port inside the container, or zero.
func (d configData) ContainerPort(e Endpoint) int { return d.ports[e].container }

// KeyStorePassword returns the password of keystore.p12 and truststore.p12.
func (configData) KeyStorePassword() string { return keyStorePassword }

// JVMFlags returns the flags that every Java broker shares.
func (d configData) JVMFlags() string {
	if d.FullJIT {
		return "-XX:+UseG1GC -XX:+ExitOnOutOfMemoryError"
	}
	return "-XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:+ExitOnOutOfMemoryError"
}

func (b *Broker) configFiles() ([]testcontainers.ContainerFile, error) {
	// A file replaces one of its name in an earlier folder.
	patterns := []string{path.Join("config", b.Name, "*")}
	if b.spec.clustered {
		patterns = append(patterns, "config/cluster/*", path.Join("config", b.Name+"-cluster", "*"))
	}
	templates, err := template.ParseFS(configFS, patterns...)
	if err != nil {
		return nil, err
	}
	var files []testcontainers.ContainerFile
	add := func(name string, content []byte) {
		files = append(files, testcontainers.ContainerFile{
			Reader:            bytes.NewReader(content),
			ContainerFilePath: path.Join(configDir, name),
			FileMode:          0o644, // Root owns them, and the broker is not root.
		})
	}
	data := configData{options: b.opts, Admin: Admin, Limited: Limited, ports: b.ports}
	for _, t := range templates.Templates() {
		var buf bytes.Buffer
		if err := t.Execute(&buf, data); err != nil {
			return nil, err
		}
		add(t.Name(), buf.Bytes())
	}
	if b.Addr(TLS) != "" {
		for name, content := range b.Certs.serverFiles {
			add(name, content)
		}
	}
	return files, nil
}
