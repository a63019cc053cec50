package driver

// ShardOf maps a key to a shard as Java's Kafka client maps it to a partition,
// so that both can publish to one topic.
func ShardOf(key string, shards int) int {
	return int(murmur2(key)&0x7fffffff) % shards
}

func murmur2(s string) uint32 {
	const seed, mix = 0x9747b28c, 0x5bd1e995
	h := seed ^ uint32(len(s))
	for ; len(s) >= 4; s = s[4:] {
		k := (uint32(s[0]) | uint32(s[1])<<8 | uint32(s[2])<<16 | uint32(s[3])<<24) * mix
		h = h*mix ^ (k^k>>24)*mix
	}
	if len(s) > 0 {
		for i := range len(s) {
			h ^= uint32(s[i]) << (8 * i)
		}
		h *= mix
	}
	h = (h ^ h>>13) * mix
	return h ^ h>>15
}
