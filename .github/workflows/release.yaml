# CONTRIBUTING.md says what to set up, and what this publishes.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  REGISTRY: ${{ vars.REGISTRY }}
  IMAGE: ${{ vars.REGISTRY }}/claimkeeper
  TAG: ${{ github.ref_name }}

jobs:
  checks:
    uses: ./.github/workflows/ci.yaml

  # Installs packages that are not pinned, so it gets no secret and no right to write.
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - name: Require a registry
        if: vars.REGISTRY == ''
        run: |
          echo "::error::Set the repository variable REGISTRY, such as registry.example.com/team"
          exit 1
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      # Reads IMAGE and TAG.
      - run: make dist
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist/
          if-no-files-found: error

  publish:
    needs: [checks, build]
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: write
      id-token: write
      attestations: write
    env:
      # GitHub attests a private repository's builds only on Enterprise Cloud, and fails otherwise.
      ATTEST: ${{ github.event.repository.visibility == 'public' || vars.ATTEST == 'true' }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          name: dist
          path: dist/
      - name: Derive the version and the registry's host
        id: names
        run: |
          echo "version=${TAG#v}" >>"$GITHUB_OUTPUT"
          echo "host=${REGISTRY%%/*}" >>"$GITHUB_OUTPUT"
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      # Helm reads this login too.
      - uses: docker/login-action@v3
        with:
          registry: ${{ steps.names.outputs.host }}
          username: ${{ secrets.REGISTRY_USERNAME }}
          password: ${{ secrets.REGISTRY_PASSWORD }}
      - uses: docker/build-push-action@v6
        id: image
        with:
          context: .
          platforms: linux/amd64,linux/arm64
          push: true
          tags: ${{ env.IMAGE }}:${{ steps.names.outputs.version }}
          labels: |
            org.opencontainers.image.source=${{ github.server_url }}/${{ github.repository }}
            org.opencontainers.image.revision=${{ github.sha }}
            org.opencontainers.image.version=${{ steps.names.outputs.version }}
          provenance: mode=max
          sbom: true
      - name: Add the image's digest and SBOMs to the release's files
        env:
          DIGEST: ${{ steps.image.outputs.digest }}
        run: |
          echo "$IMAGE@$DIGEST" >dist/image.txt
          for architecture in amd64 arm64; do
            docker buildx imagetools inspect "$IMAGE@$DIGEST" \
              --format "{{ json (index .SBOM \"linux/$architecture\").SPDX }}" \
              >"dist/image-$architecture.spdx.json"
          done
      - uses: actions/attest-build-provenance@v3
        if: env.ATTEST == 'true'
        with:
          subject-name: ${{ env.IMAGE }}
          subject-digest: ${{ steps.image.outputs.digest }}
      - uses: actions/attest-build-provenance@v3
        if: env.ATTEST == 'true'
        with:
          subject-path: dist/*
      - name: Push the chart
        run: helm push "dist/claimkeeper-${TAG#v}.tgz" "oci://$REGISTRY/charts"
      # Last, so that a release never names an image or a chart that is not there.
      - name: Create the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$TAG" dist/* --verify-tag --generate-notes
