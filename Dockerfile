# docker build -t opgate . && docker run --rm opgate test
FROM debian:bookworm-slim

# ./dev installs the compilers and libraries. The tests use git and pkg-config.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates git pkg-config python3 python3-venv \
 && rm -rf /var/lib/apt/lists/*

WORKDIR /opgate
COPY . .
RUN ./dev build && rm -rf /root/.cache
ENV PATH=/opgate/build/bin:$PATH

ENTRYPOINT ["./dev"]
CMD ["demo"]
