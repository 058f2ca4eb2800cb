# shellcheck shell=bash
# Sourced after prerequisites.sh: finds or installs the real programs that the tests compare against.

# Sets OPA and KEYCLOAK_HOME. What it fetches stays in the build folder.
need_real_components() {
  local opa=1.17.0 keycloak=26.4.7 folder=${CARGO_TARGET_DIR:-target}/real-components
  mkdir -p "$folder"
  folder=$(cd "$folder" && pwd)

  if [ -z "${OPA:-}" ] && ! have opa; then
    export OPA=$folder/opa-$opa/bin/opa
    if [ ! -x "$OPA" ]; then
      have micromamba || { echo "OPA is missing: put opa or micromamba on PATH, then try again." >&2; exit 1; }
      echo "OPA is missing: installing it in $folder." >&2
      micromamba create --yes --quiet --prefix "$folder/opa-$opa" --override-channels --channel conda-forge "opa=$opa"
    fi
  fi

  need java default-jre-headless java-21-openjdk-headless openjdk
  if [ -z "${KEYCLOAK_HOME:-}" ] && ! have kc.sh; then
    export KEYCLOAK_HOME=$folder/keycloak-$keycloak
    if [ ! -d "$KEYCLOAK_HOME" ]; then
      need mvn maven
      echo "Keycloak is missing: installing it in $folder." >&2
      mkdir -p "$folder/partial"
      mvn --batch-mode --quiet org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy \
        -Dartifact="org.keycloak:keycloak-quarkus-dist:$keycloak:tar.gz" -DoutputDirectory="$folder/partial"
      tar -xzf "$folder/partial/keycloak-quarkus-dist-$keycloak.tar.gz" -C "$folder/partial"
      mv "$folder/partial/keycloak-$keycloak" "$KEYCLOAK_HOME"
      rm -r "$folder/partial"
    fi
  fi

  need ip iproute2 iproute
  need runc runc
  need podman podman
  [ -x /usr/sbin/iptables ] || need iptables iptables
  [ -x /usr/lib/podman/netavark ] || [ -x /usr/libexec/podman/netavark ] || need netavark netavark
  [ -x /usr/lib/podman/aardvark-dns ] || [ -x /usr/libexec/podman/aardvark-dns ] || need aardvark-dns aardvark-dns
}
