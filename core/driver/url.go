package driver

import (
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// DefaultMaxBody is the largest body unless max_body raises it.
const DefaultMaxBody = 1_000_000

var (
	commonOptions  = []string{"namespace", "shards", "topology", "max_body", "publish_timeout"}
	networkOptions = []string{"tls", "tls_ca", "tls_cert", "tls_key", "tls_server_name"}

	schemePattern = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*$`)
	hostPattern   = regexp.MustCompile(`^(?:([A-Za-z0-9_][A-Za-z0-9._-]*)|\[([0-9A-Fa-f:.]+)\])(?::([0-9]+))?$`)
)

func invalidURL(format string, args ...any) error {
	return fmt.Errorf("%w URL: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

// ParseURL checks a URL against its scheme, and reads the common options.
//
// It does not use url.Parse, which refuses a list of hosts and quotes its input
// in errors. A password that was not escaped can land in any part of a URL, so
// errors here say where the fault is, not what it says.
func ParseURL(raw string) (*Config, error) {
	name, rest, found := strings.Cut(strings.TrimSpace(raw), ":")
	// Without slashes, "user:password@host" would show the user as a scheme.
	login := strings.Contains(rest, "@") && !strings.HasPrefix(strings.TrimLeft(rest, "."), "/")
	if !found || !schemePattern.MatchString(name) || login {
		return nil, invalidURL("it must start with a scheme, as in mem:// or kafka://host:9092")
	}
	c := &Config{Scheme: strings.ToLower(name), Logger: slog.Default()}
	var err error
	if c.scheme, err = lookupScheme(c.Scheme); err != nil {
		return nil, err
	}
	rest, slashes := strings.CutPrefix(rest, "//")
	if c.scheme.Port != 0 {
		if !slashes {
			return nil, invalidURL("write it as %s://host:port", c.Scheme)
		}
		if rest, err = c.cutAuthority(rest); err != nil {
			return nil, err
		}
	}
	if strings.Contains(rest, "#") {
		return nil, invalidURL("write # as %%23")
	}
	path, query, _ := strings.Cut(rest, "?")
	if c.Path, err = url.PathUnescape(path); err != nil {
		return nil, invalidURL("the path has a bad escape; write %% as %%25")
	}
	if err := c.parseOptions(query); err != nil {
		return nil, err
	}
	c.readCommonOptions()
	if err := c.Err(); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Config) cutAuthority(s string) (rest string, err error) {
	hosts := s
	if end := strings.IndexAny(s, "/?#"); end >= 0 {
		hosts, rest = s[:end], s[end:]
	}
	if strings.Contains(rest, "@") {
		return "", invalidURL("escape / ? # in a password as %%2F %%3F %%23, and @ after the hosts as %%40")
	}
	if at := strings.LastIndex(hosts, "@"); at >= 0 {
		user, password, _ := strings.Cut(hosts[:at], ":")
		hosts = hosts[at+1:]
		var userErr, passwordErr error
		c.User, userErr = url.PathUnescape(user)
		c.Password, passwordErr = url.PathUnescape(password)
		if userErr != nil || passwordErr != nil {
			return "", invalidURL("the user or password has a bad escape; write %% as %%25")
		}
	}
	for i, host := range strings.Split(hosts, ",") {
		address, ok := withPort(host, c.scheme.Port)
		if !ok {
			return "", invalidURL("host %d must be host or host:port, with a port from 1 to 65535", i+1)
		}
		c.Hosts = append(c.Hosts, address)
	}
	return rest, nil
}

func withPort(host string, defaultPort int) (address string, ok bool) {
	m := hostPattern.FindStringSubmatch(host)
	if m == nil {
		return "", false
	}
	if m[3] == "" {
		m[3] = strconv.Itoa(defaultPort)
	}
	port, err := strconv.ParseUint(m[3], 10, 16)
	return net.JoinHostPort(m[1]+m[2], m[3]), err == nil && port != 0
}

func (c *Config) parseOptions(query string) error {
	values, err := url.ParseQuery(query)
	if err != nil {
		return invalidURL("write options as name=value&name=value, with %% as %%25 and ; as %%3B")
	}
	known := slices.Concat(commonOptions, c.scheme.Options)
	if c.scheme.Port != 0 {
		known = append(known, networkOptions...)
	}
	slices.Sort(known)
	c.options = map[string]string{}
	for name, given := range values {
		switch {
		case !slices.Contains(known, name) && values.Has("token"):
			// The name may be the tail of a token with an unescaped "&".
			return invalidURL("unknown option (write & in a token as %%26); %s:// has %s", c.Scheme, strings.Join(known, ", "))
		case !slices.Contains(known, name):
			return invalidURL("unknown option %.40q; %s:// has %s", name, c.Scheme, strings.Join(known, ", "))
		case len(given) > 1:
			return invalidURL("option %s is given %d times", name, len(given))
		}
		c.options[name] = given[0]
	}
	return nil
}

func (c *Config) readCommonOptions() {
	if c.Namespace = c.Text("namespace"); c.Namespace != "" && CheckName(c.Namespace) != nil {
		c.reject("namespace", fmt.Sprintf("1 to %d bytes of A-Z a-z 0-9 . _ - and not start with %q", MaxName, NamePrefix))
	}
	c.Shards = c.Int("shards", 4, 1, 1024)
	c.Verify = c.Choice("topology", "create", "verify") == "verify"
	c.MaxBody = c.Int("max_body", DefaultMaxBody, 1, 256<<20)
	c.PublishTimeout = c.Duration("publish_timeout", time.Minute, time.Millisecond)
	c.readTLSOptions()
}
