// Package proxy puts a faulty network between a client and a TCP server.
//
// [Start] a proxy and give clients its address. It can cut connections, stall
// them, delay them, or lose only the replies, which is how a publish is stored
// but never confirmed. It reads none of the bytes, so TLS passes through.
//
// Package server starts a private server that already has a proxy in front.
package proxy
