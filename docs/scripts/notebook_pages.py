"""A MkDocs hook that shows the tutorial's notebook, with its stored outputs, as a page."""

from mkdocs.structure.files import File
from nbconvert import MarkdownExporter


class NotebookPage(File):
    def is_documentation_page(self):
        return True


def on_files(files, config):
    notebook = files.get_file_from_path("tutorial.ipynb")
    text, resources = MarkdownExporter().from_filename(notebook.abs_src_path)
    files.remove(notebook)
    files.append(NotebookPage.generated(config, notebook.src_uri, content=text))
    for name, picture in resources["outputs"].items():
        files.append(File.generated(config, name, content=picture))
    return files
