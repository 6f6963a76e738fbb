"""A stand-in for STS that logs each request and the key that signed it. Returns once it listens."""
import datetime
import http.server
import json
import os
import re
import urllib.parse


class Sts(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        request = dict(urllib.parse.parse_qsl(body))
        del request["Version"]
        request["key"] = key = re.search("Credential=([^/]*)", self.headers["Authorization"])[1]
        if token := self.headers["X-Amz-Security-Token"]:
            request["token"] = token
        with open("sts.log", "a") as log:
            log.write(json.dumps(request) + "\n")
        action, role = request["Action"], request.get("RoleArn", "").split("/")[-1]
        if key == "stale":
            return self.refuse("ExpiredToken", "The security token in the request is expired")
        if role == "denied":
            return self.refuse("AccessDenied", "AWSReservedSSO_me may not assume it")
        result = f"<Account>000000000044</Account><Arn>{key}</Arn>"
        if action == "AssumeRole":
            minutes = 19 if role == "brief" else 60
            end = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(minutes=minutes)
            result = (
                f"<Credentials><AccessKeyId>key-{role}</AccessKeyId>"
                f"<SecretAccessKey>secret-{role}</SecretAccessKey>"
                f"<SessionToken>token-{role}</SessionToken>"
                f"<Expiration>{end:%Y-%m-%dT%H:%M:%SZ}</Expiration></Credentials>"
            )
        result = f"<{action}Result>{result}</{action}Result>"
        self.reply(200, f"<{action}Response>{result}</{action}Response>")

    def refuse(self, code, message):
        error = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
        self.reply(403, f"<ErrorResponse>{error}</ErrorResponse>")

    def reply(self, status, text):
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())


server = http.server.ThreadingHTTPServer(("127.0.0.1", 4566), Sts)
if os.fork() == 0:
    server.serve_forever()
