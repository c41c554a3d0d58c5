# Debian with Rust. The image takes its C libraries and its CAs from here.
ARG BUILDER=rust:1.95-slim-bookworm

FROM $BUILDER AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package logcollection-operator --package kubectl-logcollection \
 && config/image/assemble /image target/release/logcollection-operator target/release/kubectl-logcollection \
 && release/inventory /image logcollection-operator kubectl-logcollection

FROM scratch
COPY --from=build /image /
LABEL org.opencontainers.image.title=LogCollection org.opencontainers.image.licenses=Apache-2.0
ENV PATH=/usr/local/bin
USER 65532:65532
EXPOSE 8080 8081 8082 10250
ENTRYPOINT ["logcollection-operator"]
CMD ["run"]
