"""The documented hub checkpoints, for planning a run before any of their files is downloaded."""

from typing import NamedTuple


class CatalogEntry(NamedTuple):
    """Rounded file sizes, and the shape fields of `Backbone`, which are 0 for a text encoder."""

    weights_megabytes: int
    tokenizer_megabytes: float = 0
    image_size: int = 0
    stride: int = 0
    channels: int = 0
    depth: int = 0  # Of a vision transformer.


CATALOG = {
    "timm/vgg16.tv_in1k": CatalogEntry(553, 0, 448, 32, 512),
    "timm/vgg19.tv_in1k": CatalogEntry(575, 0, 448, 32, 512),
    "timm/resnet18.a1_in1k": CatalogEntry(47, 0, 448, 32, 512),
    "timm/resnet50.a1_in1k": CatalogEntry(102, 0, 448, 32, 2048),
    "timm/resnet152.tv_in1k": CatalogEntry(241, 0, 448, 32, 2048),
    "microsoft/resnet-50": CatalogEntry(102, 0, 448, 32, 2048),
    "facebook/dinov2-small": CatalogEntry(88, 0, 224, 14, 384, 12),
    "google/siglip-base-patch16-224": CatalogEntry(813, 2.4, 224, 16, 768, 12),
    "google/siglip2-base-patch16-224": CatalogEntry(1501, 34.4, 224, 16, 768, 12),
    "google/siglip2-base-patch16-384": CatalogEntry(1502, 34.4, 384, 16, 768, 12),
    "sentence-transformers/all-MiniLM-L6-v2": CatalogEntry(91, 0.5),
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": CatalogEntry(471, 9.1),
}
