"""A real S3-compatible server on loopback, and a proxy that spoils its replies."""

import contextlib
import http.client
import http.server
import os
import threading
import urllib.parse

import boto3
import botocore.config
import botocore.exceptions
import pytest

from harness import wait_until

KEY, SECRET = "test-key", "test-secret"


class Store:
    """MinIO, with an empty bucket `models`."""

    def __init__(self, work, is_secure=False):
        minio = os.environ.get("PARASHARD_MINIO")
        if not minio:
            pytest.skip("PARASHARD_MINIO is not set. `./dev test` sets it.")
        address = f"127.0.0.1:{work.reserve_port()}"
        self.endpoint = f"{'https' if is_secure else 'http'}://{address}"
        self.certificate = str(work.folder / "certs/public.crt")
        if is_secure:
            (work.folder / "certs").mkdir()
            request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=store"
            request += " -addext subjectAltName=IP:127.0.0.1 -keyout certs/private.key -out"
            work.run("openssl", *request.split(), self.certificate).succeed()
        flags = ["--quiet", "--certs-dir", "certs", "--address", address]
        server = work.run(
            *[minio, "server", *flags, "objects"],
            MINIO_ROOT_USER=KEY,
            MINIO_ROOT_PASSWORD=SECRET,
            MINIO_UPDATE="off",
            MINIO_BROWSER="off",
        )
        self.variables = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": "us-east-1",
            "AWS_RETRY_MODE": "standard",
            "AWS_MAX_ATTEMPTS": "2",
            "no_proxy": "127.0.0.1",
        }
        self._client = boto3.client(
            "s3",
            endpoint_url=self.endpoint,
            aws_access_key_id=KEY,
            aws_secret_access_key=SECRET,
            region_name="us-east-1",
            verify=self.certificate if is_secure else None,
            config=botocore.config.Config(retries={"max_attempts": 0}, proxies={}),
        )

        def has_bucket():
            assert server.process.poll() is None, server.stderr
            errors = botocore.exceptions
            with contextlib.suppress(errors.ClientError, errors.BotoCoreError):
                return self._client.create_bucket(Bucket="models")
            return False

        wait_until(has_bucket)

    def objects(self, prefix=""):
        pages = self._client.get_paginator("list_objects_v2").paginate(
            Bucket="models", Prefix=prefix
        )
        return [entry["Key"] for page in pages for entry in page.get("Contents", [])]

    def versions(self, folder):
        """The numbers of those that have a manifest."""
        manifests = [key for key in self.objects(f"{folder}/version-") if key.endswith("/manifest")]
        return [int(key.split("/")[-2].removeprefix("version-")) for key in manifests]

    def unfinished_uploads(self):
        return self._client.list_multipart_uploads(Bucket="models").get("Uploads", [])

    def get(self, key):
        with self._client.get_object(Bucket="models", Key=key)["Body"] as body:
            return body.read()

    def put(self, key, data):
        self._client.put_object(Bucket="models", Key=key, Body=data)

    def delete(self, key):
        self._client.delete_object(Bucket="models", Key=key)

    def close(self):
        self._client.close()


@contextlib.contextmanager
def spoiling(store, spoil):
    """Gives the endpoint of a proxy. `spoil(method, path, forward)` gives each reply's status, or
    None to hang up. It may call `forward()` to pass the request on and learn the store's status."""

    class Proxy(http.server.BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            replies = {}

            def forward():
                address = urllib.parse.urlsplit(store.endpoint).netloc
                with contextlib.closing(http.client.HTTPConnection(address)) as connection:
                    connection.request(self.command, self.path, body, dict(self.headers))
                    reply = connection.getresponse()
                    replies[reply.status] = reply.getheaders(), reply.read()
                    return reply.status

            status = spoil(self.command, self.path, forward)
            if status is None:
                return
            headers, content = replies.get(status, ([("Content-Length", "0")], b""))
            self.send_response_only(status)
            for name, value in headers:
                if name.lower() != "transfer-encoding":
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer

    class Server(http.server.ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
