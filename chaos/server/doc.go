// Package server starts a private NATS, RabbitMQ, Redis, Kafka or PostgreSQL
// server: on loopback, in a temporary folder, behind a proxy.
//
// In a test, call [ForTest] and give clients [Server.URL]. Elsewhere, call
// [Start] and [Server.Close]. If the program that started a server is killed,
// the server is stopped and its folder removed all the same.
//
// The servers are programs, which scripts/install-servers.sh installs. This
// package imports none of their clients. It starts servers on Linux and macOS.
package server
