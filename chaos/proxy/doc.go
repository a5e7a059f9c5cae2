// Package proxy puts a faulty network between a client and a TCP server.
//
// Make one with [New]. Give a client [Proxy.Dial] as its dial function, or the
// address from [Proxy.Listen]. [Proxy.Inject] then cuts connections, stalls
// them, delays them, or loses only the replies, which is how a publish is stored
// but never confirmed. It reads none of the bytes, so TLS passes through.
//
// Package server starts a private server that already has a proxy in front.
//
// Toxiproxy does not fit here. Each of its proxies has one fixed upstream, so it
// cannot follow a client to the nodes that a cluster advertises, as Dial does.
// None of its toxics holds bytes until it is lifted, and embedding it compiles
// its HTTP API and Prometheus into every test that uses a server.
package proxy
