// Package remoting speaks RocketMQ's wire protocol to name servers and brokers.
//
// It exists because the transport of apache/rocketmq-client-go cannot keep
// Ferry's contract, and is internal to that module, so it cannot be replaced:
//
//   - Its calls go on after their context is cancelled (rule 26).
//   - It leaves goroutines behind, and shares clients and TLS settings across
//     the process (rule 28).
//   - Its TLS never verifies the peer (rule 30).
//   - It commits offsets without confirmation, and keeps queue locks from a
//     consumer that runs keys concurrently.
//
// The library still supplies its queue type, property names and message IDs.
// Its message decoder is not used, since it panics on short input and knows
// only zlib; nor is its encoder, which needs a map and three buffers for each
// message. The tests hold both of ours to the library's bytes.
package remoting
