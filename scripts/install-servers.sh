#!/bin/sh
# Installs the servers that ackward starts: all five, or those named.
#
#   scripts/install-servers.sh [jetstream] [rabbitmq] [redis] [kafka] [postgres]
#
# It skips what is already there. As root it installs for every user, from
# Debian's packages and into /usr/local/share/ackward. Otherwise it installs
# into ~/.local/share/ackward, from conda-forge if micromamba is on PATH and
# with "sudo apt-get" if not. Debian's packages may also start a system-wide
# service, which ackward never uses.
set -eu

nats_version=v2.15.4
kafka_version=4.4.0
slf4j_version=1.7.36

# chaos/server/find.go looks in the same places.
shared=/usr/local/share/ackward
own=${HOME:-/nonexistent}/.local/share/ackward
if [ "$(id -u)" = 0 ]; then prefix=$shared; else prefix=$own; fi
PATH=$PATH:$own/bin:$own/conda/bin:$shared/bin
umask 022

on_path() { command -v "$1" >/dev/null; }

exists() {
	for file; do [ -e "$file" ] && return 0; done
	return 1
}

# package DEBIAN-NAME CONDA-NAME
package() {
	if [ "$prefix" = "$own" ] && on_path micromamba; then
		if [ -d "$own/conda" ]; then verb=install; else verb=create; fi
		micromamba "$verb" -q -y -p "$own/conda" --override-channels -c conda-forge "$2"
		return
	fi
	if ! on_path apt-get; then
		echo "install-servers: no apt-get here: install $2 yourself, or put micromamba on PATH and run this as an ordinary user" >&2
		exit 1
	fi
	if [ "$prefix" = "$own" ]; then as_root=sudo; else as_root=; fi
	[ -n "${updated:-}" ] || $as_root apt-get -qq update
	updated=yes
	$as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -y --no-install-recommends install "$1" >/dev/null
}

install_jetstream() {
	on_path nats-server || GOBIN=$prefix/bin go install "github.com/nats-io/nats-server/v2@$nats_version"
}

install_rabbitmq() {
	exists /usr/lib/rabbitmq/bin/rabbitmq-server "$own/conda/lib/rabbitmq/sbin/rabbitmq-server" ||
		on_path rabbitmq-server || package rabbitmq-server rabbitmq-server
}

install_redis() {
	on_path redis-server || package redis-server redis-server
}

install_postgres() {
	exists /usr/lib/postgresql/*/bin/postgres || on_path postgres || package postgresql postgresql
	on_path pgrep || package procps procps-ng
}

install_kafka() {
	on_path java || package default-jre-headless openjdk
	exists "$own"/kafka/kafka_2.13-*.jar "$shared"/kafka/kafka_2.13-*.jar && return
	on_path mvn || package maven maven
	mkdir -p "$prefix"
	work=$(mktemp -d "$prefix/kafka.XXXXXX")
	trap 'rm -rf "$work"' EXIT
	cat >"$work/pom.xml" <<POM
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>ackward</groupId><artifactId>kafka</artifactId><version>0</version>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>$kafka_version</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>$slf4j_version</version></dependency>
  </dependencies>
</project>
POM
	# Java takes the home folder from the user database, where it may not exist.
	MAVEN_OPTS="-Duser.home=${HOME:-$work} ${MAVEN_OPTS:-}" mvn -q -B -f "$work/pom.xml" dependency:copy-dependencies -DoutputDirectory="$work/jars"
	# Moved last, so that an interrupted download never looks installed.
	rm -rf "$prefix/kafka"
	mv "$work/jars" "$prefix/kafka"
}

[ $# -gt 0 ] || set -- jetstream rabbitmq redis kafka postgres
for server; do
	case $server in
	jetstream | rabbitmq | redis | kafka | postgres) "install_$server" ;;
	*)
		echo "install-servers: unknown server \"$server\": choose from jetstream, rabbitmq, redis, kafka, postgres" >&2
		exit 2
		;;
	esac
	echo "$server is installed"
done
