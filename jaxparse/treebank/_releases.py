"""Universal Dependencies releases, and what the files of the pinned treebanks must be."""

from typing import NamedTuple

SPLITS = ("train", "dev", "test")
DEFAULT_RELEASE = "2.16"


def tag_of(release: str) -> str:
    """A release's git tag. The tag r2.0 has no test files, which were added at r2.0-test."""
    return "r2.0-test" if release == "2.0" else f"r{release}"


class Pinned(NamedTuple):
    repository: str
    name_in_2_0: str  # file names changed at release 2.2
    default_release: str
    blob_ids: dict[str, tuple[str, str, str]]  # by release, in the order of SPLITS
    non_commercial: tuple[str, ...] = ()  # the releases under CC BY-NC-SA 4.0, not CC BY-SA 4.0


PINNED = {
    "cs_cac": Pinned(
        "UD_Czech-CAC",
        "cs_cac",
        "2.5",
        {
            "2.0": (
                "eccda75b1abb8a9b73a27a642d60c9356f2978ff",
                "8ee1aa389471a10270b28276b4c348163f0e5ac3",
                "d0f3e4735733381d9b1e6f6ce50b9f75ed9d34da",
            ),
            "2.5": (
                "e4ece10b4f60ffe20a41d34952972b5dfc65fb0f",
                "54f78ce755df45ac0ef872db38a19cf152316efe",
                "f6acd4a51da6dc44d165c44994177f5b87227b5a",
            ),
            "2.16": (
                "31903391b2d43016c329f34d3dd6ef86541f3f4c",
                "42032f9738cdc36b45c5a8bb8225239609806956",
                "f1774920dead8c2ea1583b63e495f5266a83c000",
            ),
        },
    ),
    "en_ewt": Pinned(
        "UD_English-EWT",
        "en",
        "2.16",
        {
            "2.0": (
                "b44e8c79a18a2362b0039462d2ffc53b9a4e1dcc",
                "49f0a804b47112cb7f36d8df1d757cb30d96688a",
                "5c0ace468c7b0fec41952807ed7a0670e65f5d0d",
            ),
            "2.5": (
                "beb5499c6e9323744210606b4e6fa9f8d57a247b",
                "046b4869574e20805fbe168fdd7944234552b33a",
                "9584de3869cd16545be7c9d974a9bdaa7e4fbfe2",
            ),
            "2.16": (
                "34731d23bafeeff233fdcee18ffc0254b1aa0e28",
                "a994b6990643429070ecc6e236d26ad6a04bfefb",
                "c59667960ae967636606f47bc35f132a5557ad39",
            ),
        },
    ),
    "he_htb": Pinned(
        "UD_Hebrew-HTB",
        "he",
        "2.5",
        {
            "2.0": (
                "11798ea48e6d1df2d5f3fbbc46cf8d6d9644dcc3",
                "2c77672aafda44a23ead2955e960ea3386beb2e9",
                "1b4878e75d5a0793a2fa02099ba67ac7a40ba414",
            ),
            "2.5": (
                "de53ddcb8076fa9b0d2a9877e4cb7eaa788f7a10",
                "bededcb347346ce379caa08b1a654f49dd4a876b",
                "f5133463d51b10dc7731b30f4043cdb17312632d",
            ),
            "2.16": (
                "8ec26692dfec014216b89910c11d3b3f51bf922c",
                "6caf67d0ff84031511a99b497b925dee29528974",
                "293f1487a06fe001f2b7d963ff8f212d329039fd",
            ),
        },
        non_commercial=("2.0", "2.5", "2.16"),
    ),
    "ru_gsd": Pinned(
        "UD_Russian-GSD",
        "ru",
        "2.5",
        {
            "2.0": (
                "f44ab8dd438e09ae1df06e8aa00a0d4e95b16481",
                "503fe2fb32f0d7d802e1e4ad0450973d5e49acb8",
                "23c62d04bb580f4b5bfeb9b03e773ed5166d84de",
            ),
            "2.5": (
                "646b4d8893e43317809b84f7d3f47907f91572ad",
                "477269de83c4b61d821287429394da6b67970394",
                "ae9a7142b808ff1e248ced3567dc667f44a3413d",
            ),
            "2.16": (
                "0b44cb343f2bfc70484b903c7df94c0764c2428b",
                "9b7d9a98fad6967dd2afc89511092ef66ef2afb1",
                "cda06d77bd5bb40c3404dae961c0eea49a9cbb61",
            ),
        },
        non_commercial=("2.0",),
    ),
    "sv_talbanken": Pinned(
        "UD_Swedish-Talbanken",
        "sv",
        "2.5",
        {
            "2.0": (
                "28a2b2042ac8dd742ef14083f80e09f1f14498be",
                "1f45dd232a25207beb1291360ef39e04e6cc9479",
                "bcf31336e2cf7babf96108cad4126d6ab1ff6d5e",
            ),
            "2.5": (
                "787319bdee6e434a58db94a65e8b32d38edb506e",
                "b185dfbacbe22e3bc139a369df2e0b47030a8e5b",
                "482d9a14bb48cfdbab9c27a4eb71b269c769fca1",
            ),
            "2.16": (
                "050f541d2d838b7a359cd7fa05cd16738bd22df2",
                "ff52d7f2cf0be87881c1d2dc2e60998b39688cee",
                "9d2efd9e445dca8c9a7fc32626aedefb409e1271",
            ),
        },
    ),
    "zh_gsd": Pinned(
        "UD_Chinese-GSD",
        "zh",
        "2.5",
        {
            "2.0": (
                "a6aea04247325fbcc1031c49b2b3c47da43f5dd0",
                "65989d71d2d556ec1922bc982d359fecd622b3b0",
                "fc09a2663eee73aa5f3d5c5ad4b9c9fb3b671e32",
            ),
            "2.5": (
                "eec97f271f168bf57686aeee0a96c45fe39a43f0",
                "c30d1a4992f3385b1895c5abede563eb197979a8",
                "d8462501b1e9b3ec4ae5f6244fe67e020cbf5fcb",
            ),
            "2.16": (
                "d6b3581ea606424e295afc20bd3917c06efddd90",
                "138124a9029ce76b79afda4879c51ca31164e36f",
                "9b83830f9d76543593a4905165875bccbac50a1b",
            ),
        },
        non_commercial=("2.0",),
    ),
}
