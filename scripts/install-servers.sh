#!/bin/sh
# Installs the servers that ackward starts: all five, or those named.
#
#   scripts/install-servers.sh [jetstream] [rabbitmq] [redis] [kafka] [postgres]
#
# It skips what is already there, except a nats-server or Kafka of its own that is
# older than the one named below. As root it installs for every user, from
# Debian's packages and into /usr/local/share/ackward. Otherwise it installs
# into ~/.local/share/ackward, from conda-forge if micromamba is on PATH and
# with "sudo apt-get" if not. Debian's packages may also start a system-wide
# service, which ackward never uses.
set -eu

nats_version=v2.15.4
kafka_version=4.4.0
slf4j_version=2.0.20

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

# at_least HAVE WANT compares two versions.
at_least() { [ "$(printf '%s\n' "$1" "$2" | sort -V | head -n 1)" = "$2" ]; }

# place_for FOLDER prints where to install what replaces the one found in FOLDER.
# A user who cannot write to the shared one gets a copy that comes before it.
place_for() { if [ -w "$1" ]; then echo "$1"; else echo "$prefix"; fi; }

# jar_version FOLDER NAME
jar_version() {
	for jar in "$1/kafka/$2"-*.jar; do
		jar=${jar##*/"$2"-}
		[ "$jar" = '*.jar' ] || echo "${jar%.jar}"
		return
	done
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
	case $(command -v nats-server) in
	'') into=$prefix ;;
	"$own/bin/nats-server") into=$(place_for "$own") ;;
	"$shared/bin/nats-server") into=$(place_for "$shared") ;;
	*) return 0 ;; # it is the user's
	esac
	have=$(nats-server --version 2>/dev/null) || true
	at_least "${have##* }" "$nats_version" || GOBIN=$into/bin go install "github.com/nats-io/nats-server/v2@$nats_version"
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
	into=$prefix
	for folder in "$own" "$shared"; do
		have=$(jar_version "$folder" kafka_2.13)
		[ -n "$have" ] || continue
		at_least "$kafka_version" "$have" || return 0
		[ "$have" = "$kafka_version" ] && at_least "$(jar_version "$folder" slf4j-simple)" "$slf4j_version" && return
		into=$(place_for "$folder")
		break
	done
	on_path mvn || package maven maven
	mkdir -p "$into"
	work=$(mktemp -d "$into/kafka.XXXXXX")
	trap 'rm -rf "$work"' EXIT
	cat >"$work/pom.xml" <<POM
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>ackward</groupId><artifactId>kafka</artifactId><version>0</version>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>$kafka_version</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-api</artifactId><version>$slf4j_version</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>$slf4j_version</version></dependency>
  </dependencies>
</project>
POM
	# Java takes the home folder from the user database, where it may not exist.
	MAVEN_OPTS="-Duser.home=${HOME:-$work} ${MAVEN_OPTS:-}" mvn -q -B -f "$work/pom.xml" dependency:copy-dependencies -DoutputDirectory="$work/jars"
	# Moved last, so that an interrupted download never looks installed.
	rm -rf "$into/kafka"
	mv "$work/jars" "$into/kafka"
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
