package console

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestGuard(t *testing.T) {
	f := newFixture(t)
	for _, c := range []struct {
		header, value string
		want          int
	}{
		{"Authorization", "", http.StatusUnauthorized},
		{"Authorization", "Bearer ", http.StatusUnauthorized},
		{"Authorization", token, http.StatusUnauthorized},
		{"Authorization", "Bearer " + token[1:], http.StatusUnauthorized},
		{"Authorization", "Bearer " + token + "x", http.StatusUnauthorized},
		{"Host", "other.test", http.StatusForbidden},
		{"Host", "localhost.other.test", http.StatusForbidden},
		{"Host", "127.0.0.1.other.test:80", http.StatusForbidden},
		{"Host", "", http.StatusForbidden},
		{"Origin", "http://other.test", http.StatusForbidden},
		{"Origin", "http://localhost:81", http.StatusForbidden},
		{"Origin", "null", http.StatusForbidden},
		{"Sec-Fetch-Site", "cross-site", http.StatusForbidden},
		{"Sec-Fetch-Site", "same-site", http.StatusForbidden},
		{"Method", http.MethodGet, http.StatusMethodNotAllowed},
		{"Method", http.MethodOptions, http.StatusMethodNotAllowed},
		{"Host", "ops.example.test", http.StatusOK},
		{"Host", "127.0.0.1:7480", http.StatusOK},
		{"Host", "[::1]:7480", http.StatusOK},
		{"Origin", "http://localhost", http.StatusOK},
		{"Sec-Fetch-Site", "same-origin", http.StatusOK},
	} {
		for name := range f.handler.(*console).calls {
			if c.want == http.StatusOK && name != "overview" {
				continue
			}
			r := f.request(name, "{}")
			switch c.header {
			case "Host":
				r.Host = c.value
			case "Method":
				r.Method = c.value
			default:
				r.Header.Set(c.header, c.value)
			}
			w := f.serve(r)
			if w.Code != c.want || w.Header().Get("Access-Control-Allow-Origin") != "" || strings.Contains(w.Body.String(), token) {
				t.Errorf("%s with %s %q: status %d, want %d: %v %s", name, c.header, c.value, w.Code, c.want, w.Header(), w.Body)
			}
		}
	}
}

func TestEmptyTokenAdmitsNobody(t *testing.T) {
	f := newFixture(t)
	f.handler = New(f.bus, Options{})
	for _, value := range []string{"", "Bearer", "Bearer "} {
		r := f.request("overview", "{}")
		r.Header.Set("Authorization", value)
		if w := f.serve(r); w.Code != http.StatusUnauthorized {
			t.Errorf("%q: status %d", value, w.Code)
		}
	}
}

func TestPageUnderAnyPrefix(t *testing.T) {
	f := newFixture(t)
	plain := f.handler
	files, err := page.ReadDir("page")
	f.must(err)
	for prefix, handler := range map[string]http.Handler{
		"/": plain, "/api/send/": plain, "/a/": http.StripPrefix("/a", plain), "/b/": http.StripPrefix("/b/", plain),
	} {
		f.handler = handler
		get := func(name string) *httptest.ResponseRecorder {
			return f.serve(httptest.NewRequest(http.MethodGet, "http://localhost"+prefix+name, nil))
		}
		index := get("")
		policy := index.Header().Get("Content-Security-Policy")
		if !strings.Contains(index.Body.String(), "<title>Ferry console") || strings.Contains(policy, "unsafe") ||
			!strings.Contains(policy, "default-src 'none'") || !strings.Contains(policy, "frame-ancestors 'none'") {
			t.Errorf("%s: status %d, policy %q", prefix, index.Code, policy)
		}
		for _, file := range files {
			if w := get(file.Name()); w.Code != http.StatusOK || w.Header().Get("Content-Type") == "" {
				t.Errorf("%s%s: status %d, %v", prefix, file.Name(), w.Code, w.Header())
			}
		}
		for _, name := range []string{"absent.js", "..", "../console.go"} {
			if w := get(name); w.Code != http.StatusNotFound {
				t.Errorf("%s%s: status %d", prefix, name, w.Code)
			}
		}
		r := f.request("overview", "{}")
		r.URL.Path = prefix + "api/overview"
		if w := f.serve(r); w.Code != http.StatusOK {
			t.Errorf("%s: status %d", r.URL.Path, w.Code)
		}
	}
}
