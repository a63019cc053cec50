// Package ferryv1 is generated from ferry.proto.
package ferryv1

//go:generate go run github.com/bufbuild/buf/cmd/buf@v1.75.0 generate
