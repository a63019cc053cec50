package brokers

import "time"

// An Option changes how [Start] runs a broker. Brokers ignore options that name only others.
type Option func(*options)

// The fields are exported for the templates in config.
type options struct {
	NoProxy           bool
	Stock             bool
	FullJIT           bool
	ACL               bool
	RequireClientCert bool
	Tuned             bool
	ConsumerTimeout   time.Duration
	Config            []string

	standardPort bool
	kept         bool
}

// WithoutProxy leaves the fault proxy out, as benchmarks need.
func WithoutProxy() Option { return func(o *options) { o.NoProxy = true } }

// WithFullJIT gives a Java broker its optimizing compiler and default collector,
// as benchmarks need. Without it the JVM is set to start quickly on few cores.
func WithFullJIT() Option { return func(o *options) { o.FullJIT = true } }

// WithStockSettings drops the settings that make tests quick or strict, and
// keeps only listeners, accounts and what a single node needs. It implies [WithFullJIT].
func WithStockSettings() Option {
	return func(o *options) { o.Stock, o.FullJIT = true, true }
}

// WithConfig appends lines to the main configuration file of Kafka, RabbitMQ,
// RocketMQ's broker, PostgreSQL or Redis.
func WithConfig(lines ...string) Option {
	return func(o *options) { o.Config = append(o.Config, lines...) }
}

// WithStandardPort publishes the [Plain] endpoint on the broker's customary port, if that is free.
func WithStandardPort() Option { return func(o *options) { o.standardPort = true } }

// WithACL makes RocketMQ's broker demand the keys of [Admin] or [Limited] on
// every request. The name server checks no keys.
func WithACL() Option { return func(o *options) { o.ACL = true } }

// WithClientCertRequired makes the [TLS] endpoint of RabbitMQ or RocketMQ refuse
// clients that show no certificate. Kafka and ActiveMQ have [MTLS] for that.
func WithClientCertRequired() Option { return func(o *options) { o.RequireClientCert = true } }

// WithConsumerTimeout makes RabbitMQ close a channel that holds a delivery for longer than d.
func WithConsumerTimeout(d time.Duration) Option {
	return func(o *options) { o.ConsumerTimeout = d }
}

// WithTunedActiveMQ gives ActiveMQ two settings that are common in production: no
// advisory messages, and a queue policy, which limits a browse to 400 messages.
func WithTunedActiveMQ() Option { return func(o *options) { o.Tuned = true } }
