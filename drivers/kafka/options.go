package kafka

import (
	"fmt"
	"hash/fnv"
	"math"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/driver/logkit"
)

var optionNames = []string{
	"client_id", "sasl", "replication", "key_hash", "compression", "isolation", "rebalance",
	"session_timeout", "heartbeat_interval", "rebalance_timeout", "commit_count", "commit_interval",
}

var codecs = map[string]kgo.CompressionCodec{
	"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
	"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
}

// largestBody leaves room in largestFrame.
const largestBody = 64 << 20

type options struct {
	clientID    string
	mechanism   sarama.SASLMechanism // empty for none
	replication int16                // -1 for the cluster's
	shardOf     func(key string, shards int) int
	compressor  kgo.Compressor // nil for none
	isolation   sarama.IsolationLevel

	rebalance         string
	sessionTimeout    time.Duration
	heartbeatInterval time.Duration
	rebalanceTimeout  time.Duration
	commitCount       int
	commitInterval    time.Duration
}

func readOptions(cfg *driver.Config) (*options, error) {
	o := &options{
		clientID:          cfg.Text("client_id"),
		replication:       int16(cfg.Int("replication", -1, 1, math.MaxInt16)),
		isolation:         sarama.ReadCommitted,
		rebalance:         cfg.Choice("rebalance", cooperative, "range", "roundrobin"),
		sessionTimeout:    cfg.Duration("session_timeout", 10*time.Second, time.Second),
		heartbeatInterval: cfg.Duration("heartbeat_interval", 300*time.Millisecond, 10*time.Millisecond),
		rebalanceTimeout:  cfg.Duration("rebalance_timeout", 5*time.Minute, time.Second),
		commitCount:       cfg.Int("commit_count", logkit.DefaultCommitCount, 1, math.MaxInt32),
		commitInterval:    cfg.Duration("commit_interval", logkit.DefaultCommitInterval, time.Millisecond),
	}
	if o.clientID == "" {
		o.clientID = "ferry"
	}
	if cfg.Choice("key_hash", "murmur2", "fnv1a") == "fnv1a" {
		o.shardOf = fnvShardOf
	}
	if cfg.Choice("isolation", "read_committed", "read_uncommitted") == "read_uncommitted" {
		o.isolation = sarama.ReadUncommitted
	}
	codec := codecs[cfg.Choice("compression", "none", "gzip", "snappy", "lz4", "zstd")]
	mechanism := mechanisms[cfg.Choice("sasl", "scram-sha-512", "scram-sha-256", "plain", "oauthbearer")]
	if err := cfg.Err(); err != nil {
		return nil, err
	}
	var err error
	if o.compressor, err = kgo.DefaultCompressor(codec); err != nil {
		return nil, err
	}
	if o.mechanism, err = chooseMechanism(cfg, mechanism); err != nil {
		return nil, err
	}
	switch {
	case cfg.Path != "" && cfg.Path != "/":
		return nil, invalidURL("kafka:// takes no path; use the option namespace")
	case cfg.MaxBody > largestBody:
		return nil, invalidURL(fmt.Sprintf("option max_body must be at most %d on Kafka", largestBody))
	case len(o.clientID) > 200:
		return nil, invalidURL("option client_id must be at most 200 bytes")
	case o.heartbeatInterval > o.sessionTimeout/3:
		return nil, invalidURL("option heartbeat_interval must be at most a third of session_timeout")
	case max(o.sessionTimeout, o.rebalanceTimeout) > 24*time.Hour:
		return nil, invalidURL("options session_timeout and rebalance_timeout must be at most 24h")
	}
	return o, nil
}

func invalidURL(why string) error { return fmt.Errorf("%w URL: %s", driver.ErrInvalid, why) }

// fnvShardOf places a key as sarama's default partitioner does.
func fnvShardOf(key string, shards int) int {
	h := fnv.New32a()
	h.Write([]byte(key))
	shard := int(int32(h.Sum32())) % shards
	return max(shard, -shard)
}
