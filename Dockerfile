# Serves the exported model or the dictionary that is mounted at /model: see docs/deployment.md.
# It listens beyond loopback, so it starts only with LATTICE_TOKEN or --no-token.
FROM python:3.11-slim
COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt "/source[serve]"
RUN useradd --create-home lattice
USER lattice
EXPOSE 8000
HEALTHCHECK CMD no_proxy=127.0.0.1 python -c "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health')"
ENTRYPOINT ["lattice", "serve", "--host", "0.0.0.0"]
CMD ["/model"]
