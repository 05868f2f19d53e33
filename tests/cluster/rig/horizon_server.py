"""Serves Horizon and its static files on a free port, which it prints. It runs in Horizon's own environment."""

from cheroot.wsgi import Server
from django.conf import settings
from django.contrib.staticfiles.handlers import StaticFilesHandler
from django.core.wsgi import get_wsgi_application
from django.views.static import serve


class WithCollectedFiles(StaticFilesHandler):
    """Django's own handler does not look among the files that were compiled ahead."""

    def serve(self, request):
        return serve(request, self.file_path(request.path), settings.STATIC_ROOT)


if __name__ == "__main__":
    server = Server(("127.0.0.1", 0), WithCollectedFiles(get_wsgi_application()))
    server.prepare()
    print(server.bind_addr[1], flush=True)
    server.serve()
