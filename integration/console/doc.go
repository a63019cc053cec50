// Package console tests the web console in headless Chromium. It needs no Docker.
package console
