package server

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// metrics name no namespace or destination, so any token may read them.
type metrics struct {
	registry                    *prometheus.Registry
	sessions, members           prometheus.Gauge
	published, delivered, acked prometheus.Counter
	rejected                    *prometheus.CounterVec
}

func newMetrics(s *Server) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	gauge := func(name, help string, value func() float64) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value)
	}
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	gauge("ferry_connections", "Open connections.", func() float64 { return float64(s.door.count()) })
	gauge("ferry_in_flight_bytes", "Bytes received and not yet stored.", func() float64 { return float64(s.inFlight.used.Load()) })
	gauge("ferry_store_up", "1 unless the store has stopped.", func() float64 {
		if s.storeErr() != nil {
			return 0
		}
		return 1
	})
	m := &metrics{
		registry:  registry,
		sessions:  with.NewGauge(prometheus.GaugeOpts{Name: "ferry_sessions", Help: "Connected ferry:// clients."}),
		members:   with.NewGauge(prometheus.GaugeOpts{Name: "ferry_members", Help: "Their memberships of queues, groups, live topics and inboxes."}),
		published: counter("ferry_published_total", "Messages that clients had confirmed."),
		delivered: counter("ferry_delivered_total", "Messages sent to clients."),
		acked:     counter("ferry_acked_total", "Messages that clients acked."),
		rejected:  with.NewCounterVec(prometheus.CounterOpts{Name: "ferry_rejected_total", Help: "Connections, sessions and calls turned away."}, []string{"reason"}),
	}
	for _, reason := range []string{"connections", "busy", "token", "stuck"} {
		m.rejected.WithLabelValues(reason)
	}
	return m
}

func (m *metrics) reject(reason string) { m.rejected.WithLabelValues(reason).Inc() }
