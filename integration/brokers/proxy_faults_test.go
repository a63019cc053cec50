package brokers_test

import (
	"strings"
	"testing"
	"time"

	"github.com/Shopify/toxiproxy/v2/toxics"
)

func TestProxyStallsSomeWhileNewConnectionsFlow(t *testing.T) {
	r := newRig(t)
	oldClient, oldServer := r.dial(), r.accept()
	r.StallSome(1)
	r.send(oldClient, "late")
	client, server := r.dial(), r.accept()
	r.send(client, "prompt")
	r.want(server, "prompt")
	r.wantSilent(oldServer)
	r.StallSome(0)
	r.want(oldServer, "late")
}

func TestProxyCutsSomeAndTakesNewConnections(t *testing.T) {
	r := newRig(t)
	client, server := r.dial(), r.accept()
	r.CutSome(0)
	r.send(client, "spared")
	r.want(server, "spared")
	r.CutSome(1)
	r.wantEnded(client)
	r.wantEnded(server)
	client, server = r.dial(), r.accept()
	r.send(client, "again")
	r.want(server, "again")
}

func TestProxyDegradesWithoutLoss(t *testing.T) {
	r := newRig(t)
	client, server := r.dial(), r.accept()
	text := strings.Repeat("0123456789", 500)
	for _, toxic := range []toxics.Toxic{&toxics.SlicerToxic{AverageSize: 300, SizeVariation: 290}, &toxics.BandwidthToxic{Rate: 30}, nil} {
		r.Degrade(toxic)
		r.send(client, text)
		r.want(server, text)
	}
	r.Degrade(&toxics.LatencyToxic{Latency: 50})
	sent := time.Now()
	r.send(server, text)
	r.want(client, text)
	if took := time.Since(sent); took < 50*time.Millisecond {
		t.Errorf("arrived after %v, sooner than the latency", took)
	}
}
