// Package proxy puts a faulty network between a client and a TCP server.
//
// Make one with [New]. Give a client [Proxy.Dial] as its dial function, or the
// address from [Proxy.Listen]. [Proxy.Inject] then cuts connections, stalls
// them, delays them, or loses only the replies, which is how a publish is stored
// but never confirmed. It reads none of the bytes, so TLS passes through.
//
// Package server starts a private server that already has a proxy in front.
package proxy
