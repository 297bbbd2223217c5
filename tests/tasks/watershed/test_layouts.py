"""Each data set's files, as they are published, as people save them, and broken."""

import json
import re
import shutil

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from jvo.errors import UserError
from jvo.tasks.watershed import ScoresConfig, WatershedConfig
from jvo.tasks.watershed.glyphs import MIN_DISTANCE, draw_scores
from jvo.tasks.watershed.layouts import muscima
from jvo.tasks.watershed.layouts.voc import read_objects
from jvo.tasks.watershed.sources import load_members


def load(root, **options):
    return load_members(WatershedConfig(root=root, **options))[0]


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, tuple):
            cv2.imwrite(str(root / name), np.full(content[::-1], 200, np.uint8))
        else:
            (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def thing(name="cat", box=(3, 5, 12, 8), more=""):
    edges = "".join(f"<{k}>{v}</{k}>" for k, v in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True))
    return f"<object><name>{name}</name>{more}<bndbox>{edges}</bndbox></object>\n"


def xml(*things, size=(40, 30)):
    stated = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation>{stated}\n{''.join(things)}</annotation>"


def voc(root, held_out, **more):
    files = {"Annotations/a.xml": xml(thing(), thing("dog")), "Annotations/b.xml": held_out}
    files |= {"JPEGImages/a.jpg": (40, 30), "JPEGImages/b.jpg": (40, 30), "ImageSets/Main/val.txt": "b\n"}
    return write(root, files | more)


def spans(page):
    return (page.objects.boxes + 0.5).tolist()


def test_generated_pages_come_back_from_their_files(score_pages):
    drawn, read = draw_scores(ScoresConfig(train=8, val=3, test=2, side=64)), load(score_pages)
    assert read.classes == drawn.classes and list(map(len, read.splits.values())) == [8, 3, 2]
    for a, b in zip(
        *([x for pages in each.splits.values() for x in pages] for each in (drawn, read)), strict=True
    ):
        assert (a.id, spans(a), list(a.objects.classes)) == (b.id, spans(b), list(b.objects.classes))
        np.testing.assert_array_equal(a.read(1), b.read(1))
        assert all((x == y).mean() > 0.9 for x, y in zip(a.read_masks(), b.read_masks(), strict=True))
        centres = a.objects.boxes.reshape(-1, 2, 2).mean(1)
        assert np.sort(np.linalg.norm(centres[:, None] - centres, axis=-1))[:, 1].min() >= MIN_DISTANCE
    assert len({x.read(1).tobytes() for pages in drawn.splits.values() for x in pages}) == 13


@pytest.mark.parametrize(
    "table", ["0,clef\n1,rest\n", "\ufeffClasses\r\nid;name\r\n\r\n0;background\r\n1; clef\r\n2;rest;\r\n"]
)
def test_deepscores_fractions_are_floored_and_a_background_is_added(tmp_path, table):
    page = xml(thing("rest", (0.11, 0.1, 0.29, 0.55)), thing("background", (0, 0, 1, 1)), size=(100, 30))
    files = {
        "segmentation_detection/xml_annotations/p.xml": page,
        "segmentation_detection/images_png/p.png": (100, 30),
    }
    labels = load(write(tmp_path, files | {"DeepScores_classification/class_names.csv": table}))
    assert labels.classes == ("clef", "rest")
    assert spans(labels.splits["train"][0]) == [[11, 3, 30, 17]]
    assert labels.splits["train"][0].objects.classes.tolist() == [2]


def test_voc_pixels_count_from_one_and_parts_are_no_objects(tmp_path):
    part = "<difficult>1</difficult><part><name>head</name><bndbox><xmin>1</xmin></bndbox></part>"
    root = voc(tmp_path, xml(thing("dog", (1, 1, 40, 30), part), thing("CAT")))
    instances = Image.fromarray(np.pad(np.full((2, 10), 2, np.uint8), ((4, 24), (2, 28))), "P")
    instances.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    (root / "SegmentationObject").mkdir()
    instances.save(root / "SegmentationObject/b.png")
    labels = load(root)
    (page,) = labels.splits["val"]
    assert labels.classes == ("cat", "dog") and [x.id for x in labels.splits["train"]] == ["a"]
    assert spans(page) == [[0, 0, 40, 30], [2, 4, 12, 8]]
    assert (page.objects.classes.tolist(), page.objects.difficult.tolist()) == ([2, 1], [True, False])
    assert [mask.sum(1).tolist() for mask in page.read_masks()] == [[0] * 30, [10, 10, 0, 0]]
    assert load(root, classes=("dog", "cat", "cow"), skip_classes=("cat",)).classes == ("dog", "cow")
    assert load(write(root, {"classes.txt": "__background__\r\ndog\r\ncat\r\n"})).classes == ("dog", "cat")


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff\r\n\r\n<?xml version='1.0' encoding='UTF-16'?>" + text.replace("\n", "\r\n"),
        lambda text: text.encode("utf-16"),
        lambda text: (
            text.replace("xmin", "XMin").replace(">3<", ">\n\t3.0 <").replace("cat", "<![CDATA[cat]]>")
        ),
        lambda text: text.replace("<annotation>", "<!-- c --><annotation xmlns='urn:x' verified='yes'>"),
        lambda text: text.replace(">40<", ">0<").replace(">30<", ">0<"),
    ],
)
def test_files_as_people_save_them(tmp_path, save):
    root = voc(
        tmp_path, save(xml(thing())), **{"ImageSets/Main/val.txt": "\ufeffid\r\n\r\n JPEGImages\\b.jpg \r\nb"}
    )
    assert [spans(page) for page in load(root).splits["val"]] == [[[2, 4, 12, 8]]]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (thing("dgo"), r"b.xml:3: object 2 \('dgo'\): its class is unknown.*Did you mean 'dog'"),
        (thing(""), r"b.xml:3: object 2 \(''\): its class is unknown"),
        (
            thing(box=(30, 5, 45, 8)),
            r"b.xml:3: object 2 \('cat'\): its box reaches outside the image of 40x30",
        ),
        (thing(box=(3, 50, 12, 80)), r"b.xml:3: object 2 \('cat'\): its box lies outside"),
        (thing(box=(12, 5, 11, 8)), r"b.xml:3: object 2 \('cat'\): its box ends before it starts"),
        (thing(box=(3, "nan", 12, 8)), r"b.xml:3: object 2 \('cat'\): its <ymin> is 'nan'"),
        (thing(box=(0.2, 0.3, 0.6, 1)), r"b.xml:3: object 2 \('cat'\): its box is in fractions"),
        (thing(more="<difficult>very</difficult>"), r"b.xml:3: object 2 \('cat'\): its <difficult>"),
        ("<object><name>cat</name></object>", r"b.xml:3: object 2 \('cat'\): must have one <bndbox>"),
        (thing().replace("</ymin>", ""), r"b.xml:3: in object 2 \('cat'\), the XML is broken"),
        (thing("&pet;"), r"b.xml:3: in object 2, the XML is broken \(undefined entity"),
        ("<a>" * 40, r"b.xml:3: after object 1, the XML is past the limit of 32 levels"),
    ],
)
def test_a_bad_object_is_named_with_its_file(tmp_path, second, message):
    with pytest.raises(UserError, match=message):
        load(voc(tmp_path, xml(thing(), second)))


@pytest.mark.parametrize(
    "declaration", ['[<!ENTITY pet "cat">]', '[<!ENTITY pet SYSTEM "pet.txt">]', 'SYSTEM "pets.dtd"']
)
def test_no_entity_is_expanded(tmp_path, monkeypatch, declaration):
    monkeypatch.chdir(write(tmp_path, {"pet.txt": "cat", "pets.dtd": '<!ENTITY pet "cat">'}))
    with pytest.raises(UserError, match=r"b.xml:\d: .*the entity 'pet', and entities are never expanded"):
        load(voc(tmp_path, f"<!DOCTYPE annotation {declaration}>" + xml(thing("&pet;"))))


@given(st.integers(0, 180), st.integers(0, 20), st.text(max_size=5))
def test_damaged_xml_is_read_or_refused_with_a_message(tmp_path_factory, start, length, noise):
    text, path = xml(thing()), tmp_path_factory.getbasetemp() / "damaged.xml"
    path.write_text(text[:start] + noise + text[start + length :])
    try:
        assert np.isfinite(read_objects(path).edges).all()
    except UserError as error:
        assert str(error).startswith(str(path))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"ImageSets/Main/val.txt": "b\nc\n"}, r"val.txt:2: 'c' has no annotation file"),
        ({"ImageSets/Main/train.txt": "a\nb\n"}, "the page 'b' is in both train and val"),
        ({"ImageSets/Main/test.txt": "b\n"}, "the page 'b' is in both val and test"),
        ({"Annotations/c.xml": xml()}, "c.xml: has no image of the same name"),
        ({"JPEGImages/b.jpg": (80, 60)}, "b.xml: is for an image of 40x30, but .* is 80x60"),
        ({"JPEGImages/b.jpg": "text"}, "b.jpg: cannot be decoded"),
        (
            {"Annotations/a.xml": xml(*[thing()] * 100, thing("cta"))},
            r"a.xml:102: object 101 \('cta'\).*unknown",
        ),
    ],
)
def test_mistakes_in_a_folder(tmp_path, files, message):
    with pytest.raises(UserError, match=message):
        load(voc(tmp_path, xml(thing()), **files))


def test_boxes_are_clipped_on_request_and_a_wrong_folder_is_explained(tmp_path):
    root = voc(tmp_path, xml(thing(box=(30, -5, 45, 8))))
    assert spans(load(root, clip_boxes=True).splits["val"][0]) == [[29, 0, 40, 8]]
    with pytest.raises(UserError, match="is in no known layout"):
        load(root / "Annotations")


def test_splits_with_other_lists_or_none(tmp_path):
    root = voc(tmp_path, xml(thing()), **{f"Annotations/{k}.xml": xml(thing()) for k in range(8)})
    write(root, {f"JPEGImages/{k}.png": (40, 30) for k in range(8)})
    shutil.rmtree(root / "ImageSets")
    assert [len(pages) for pages in load(root, val_share=0.3).splits.values()] == [7, 3]
    assert [x.id for x in load(write(root, {"ImageSets/test.txt": "b"})).splits["test"]] == ["b"]
    write(root, {"ImageSets/test.txt": "\n".join("ab01234567")})
    assert list(load(root).splits) == ["test"]


def test_bccd(real_data, capsys):
    labels = load(real_data / "bccd")
    assert labels.classes == ("Platelets", "RBC", "WBC")
    assert [len(pages) for pages in labels.splits.values()] == [205, 87, 72]
    assert sum(len(page.objects.boxes) for pages in labels.splits.values() for page in pages) == 4888 - 2
    warned = re.findall(
        r"warning: .*_(\d+).xml:\d+: object (\d+) \('RBC'\) has no size", capsys.readouterr().err
    )
    assert sorted(warned) == [("00338", "13"), ("00343", "4")]


def test_the_real_deepscores_page(real_data):
    labels = load(real_data / "deepscores_v2")
    (page,) = labels.splits["train"]
    heads = page.objects.classes == labels.classes.index("noteheadBlackInSpace") + 1
    assert (len(labels.classes), len(page.objects.boxes), heads.sum()) == (136, 547, 67)
    x, y = page.objects.boxes[heads].reshape(-1, 2, 2).mean(1).round().astype(int).T
    assert page.read(1)[y, x].max() < 50
    with pytest.raises(UserError, match="numbered differently"):  # This sample's are not its `color`s.
        page.read_masks()
    other = load(real_data / "deepscores_v2", annotation_set="muscima++")
    assert len(other.splits["train"][0].objects.boxes) == 547 - 9  # Bowings have no name there.


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({}, None),
        ({"cat_id": ["9"]}, "train.json: object 7: its class 9 is not among"),
        ({"img_id": 0.0, "cat_id": [1]}, None),
        ({"img_id": 3}, "train.json: object 7: its img_id 3 is not among"),
        ({"a_bbox": [1, 2, 3]}, "train.json: object 7 a_bbox: "),
        ({"a_bbox": [1, 2, 300, 4]}, r"train.json: object 7 \('clef'\): its box reaches outside"),
    ],
)
def test_deepscores_v2_files(tmp_path, change, message):
    def document(*names):
        images = [{"id": k, "filename": f"{x}.png", "width": 40, "height": 30} for k, x in enumerate(names)]
        row = {"a_bbox": [1, 2, 5, 9], "cat_id": ["1", None], "img_id": "0"} | (change if names[1:] else {})
        categories = {"1": {"name": "clef", "annotation_set": "deepscores", "color": 200}}
        return json.dumps({"categories": categories, "images": images, "annotations": {"7": row}})

    write(tmp_path, {"ds_train.json": document("a", "b"), "ds_test.json": document("c")})
    write(tmp_path, {f"images/{name}.png": (40, 30) for name in "abc"} | {"segmentation/c_seg.png": (40, 30)})
    with pytest.raises(UserError, match=message) if message else pytest.MonkeyPatch.context():
        splits = load(tmp_path).splits
        assert sorted(x.id for x in splits["train"] + splits["val"]) == ["a", "b"] and len(splits["val"]) == 1
        assert spans(splits["test"][0]) == [[1, 2, 5, 9]]
        assert splits["test"][0].read_masks()[0].tolist() == [[True] * 4] * 7


def test_muscima_of_2017(tmp_path):
    def node(name, width=3, mask=""):
        sides = f"<Top>4</Top><Left>2</Left><Width>{width}</Width><Height>2</Height>"
        return f"<CropObject><MLClassName>{name}</MLClassName>{sides}<Mask>{mask}</Mask></CropObject>"

    nodes = [
        node("ledger_line"),
        node("G-Clef", mask="0:1 1:3 0:2"),
        node("g-clef", 400),
        node("letter_A"),
        node("tie"),
    ]
    page = f"<CropObjectList><CropObjects>{''.join(nodes)}</CropObjects></CropObjectList>"
    table = "0,background,\n1,letter_a,\n2,tie,x\n3,g-clef,\n4,letter_A,\n"
    files = {"MUSICMA++_2017/xml_annotations/p.xml": page, "MUSICMA++_2017/images_png/p.png": (500, 30)}
    labels = load(write(tmp_path, files | {"MUSICMA_classification/class_names.csv": table}))
    (read,) = labels.splits["train"]
    assert labels.classes == ("letter_a", "g-clef", "letter_A")
    assert read.objects.classes.tolist() == [2, 3] and spans(read) == [[2, 4, 5, 6]] * 2
    assert [mask.tolist() for mask in read.read_masks()] == [[[0, 1, 1], [1, 0, 0]], [[1] * 3] * 2]
    write(tmp_path, {"MUSICMA++_2017/xml_annotations/p.xml": page.replace("0:2", "0:9")})
    with pytest.raises(UserError, match=r"p.xml:1: object 2: its <Mask>"):
        read.read_masks()


def test_the_real_muscima_file(real_data, tmp_path):
    (file,) = (real_data / "muscima_pp").glob("*.xml")
    page = muscima.read_page(file, write(tmp_path, {"p.png": (3500, 2000)}) / "p.png")
    assert (page.names[0], (page.boxes[0] + 0.5).tolist()) == ("noteheadfull", [494, 372, 523, 392])
    assert page.names.count("noteheadfull") == file.read_text().count(">noteheadFull<")
    assert not {"staffline", "legerline", "brace"} & set(page.names)
    assert page.read_masks()[0][0].tolist() == [0] * 15 + [1] * 10 + [0] * 4
    shutil.copy(
        file,
        write(tmp_path, {f"data/images/{file.stem}.png": (3500, 2000), "data/annotations/.keep": ""})
        / "data/annotations",
    )
    assert "noteheadfull" in load(tmp_path).classes


def test_dota(tmp_path):
    rows = "imagesource:GoogleEarth\r\ngsd:0.146\r\n"
    rows += "1.0e+01 -2e0 2e1 8e0 1e1 18e0 0e0 8e0 ship\r\n\r\n1.5,2,9,2,9,7,1.5,7,harbor,1\r\n"
    labels = "dota/dota_train/task1_5_tilted/P1.txt"
    write(tmp_path, {labels: rows, "dota/dota_train/images/P1.png": (40, 30)})
    (page,) = load(tmp_path).splits["train"]
    assert spans(page) == [[0, 0, 20, 18], [1.5, 2, 9, 7]]
    assert (page.objects.polygons[0, 0] + 0.5).tolist() == [10, -2]
    assert (page.objects.classes.tolist(), page.objects.difficult.tolist()) == ([2, 8], [False, True])
    for row, message in {
        "1 2 3 4 5 6 7 ship 0": r"P1.txt:6: object 3: its y4 is 'ship'",
        "1 2 3 4 ship": r"P1.txt:6: object 3: is '1 2 3 4 ship'",
        "1 2 3 4 5 6 7 8 tank": r"P1.txt:6: object 3 \('tank'\): its class is unknown",
        "51 2 53 4 55 6 57 8 ship": r"P1.txt:6: object 3 \('ship'\): its box lies outside",
    }.items():
        with pytest.raises(UserError, match=message):
            load(write(tmp_path, {labels: rows + row}))
