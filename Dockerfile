FROM python:3.11-slim AS build
WORKDIR /build
COPY requirements.txt ./
# The environment gets no pip, and nothing that is not pinned.
RUN python -m venv --without-pip /opt/claimkeeper \
 && python -m pip --python /opt/claimkeeper install --no-cache-dir --no-deps \
      --no-compile --only-binary :all: --requirement requirements.txt
COPY pyproject.toml README.md ./
COPY charts charts
COPY src src
# A read-only root caches no bytecode, so whatever has none is compiled at every start. It is not
# tied to the sources' times, which a builder may round as it writes a layer.
RUN python -m pip --python /opt/claimkeeper install --no-cache-dir --no-deps --no-compile . \
 && python -m pip --python /opt/claimkeeper check \
 && python -m compileall -q -f -j 0 --invalidation-mode unchecked-hash /opt/claimkeeper

FROM python:3.11-slim
# The base has no bytecode for the standard library.
RUN python -m compileall -q -f -j 0 --invalidation-mode unchecked-hash -x site-packages \
      /usr/local/lib/python3.*/
# Under runAsNonRoot the kubelet passes on only USER's uid. The runtime looks up its group here, and
# would otherwise take root's.
RUN echo claimkeeper:x:65532:65532::/:/usr/sbin/nologin >>/etc/passwd \
 && echo claimkeeper:x:65532: >>/etc/group
COPY --from=build /opt/claimkeeper /opt/claimkeeper
ENV PATH=/opt/claimkeeper/bin:$PATH
# A platform may choose another user, and the Kubernetes client cannot be imported without a home.
ENV HOME=/
# Numeric, or the kubelet could not verify runAsNonRoot.
USER 65532:65532
EXPOSE 9443 8080
ENTRYPOINT ["claimkeeper"]
CMD ["serve"]
