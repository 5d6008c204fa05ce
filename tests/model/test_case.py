import re

import pytest
from hypothesis import given

from difftest import Case, DifftestError, strategies
from difftest.model.pattern import CasePattern

# Users store ids. These must read, and print the same, in every release.
STORED_IDS = [
    "movmatrix@sm_75+ptx78",
    "ldmatrix:shape=m16n16,num=2,type=b8x16.b6x16_p32,trans,space=shared@sm_100a+ptx86/from=mlir",
    "stmatrix:shape=m8n8,num=4,type=b16@sm_90+ptx78/opt=0,offset=-32,seed=7",
    "wmma-load:shape=m8n32k16,matrix=b,type=u8,layout=col,space=global,stride@sm_72+ptx63",
    "wmma-store:shape=m8n8k4,type=f64@sm_80+ptx70/offset=128",
    "wmma-mma:shape=m8n8k4,a=f64,b=f64,c=f64,d=f64,alayout=col,blayout=row,round=rz@sm_80+ptx70",
    "mma:shape=m8n8k128,a=b1,b=b1,c=s32,d=s32,bitop=xor@sm_75+ptx70/from=ptx",
    "mma:shape=m16n8k32,a=e2m1,b=e4m3,c=f16,d=f16,kind=f8f6f4@sm_120a+ptx87",
    "mma-sp:shape=m16n8k32,a=s8,b=u8,c=s32,d=s32,ordered,selector=1,satfinite@sm_80+ptx85",
    "mma-block-scale:shape=m16n8k64,a=e2m1,b=e2m1,kind=mxf4nvf4,scale=ue4m3,scale_vec=4@sm_120f+ptx88",
    "mma-sp-block-scale:shape=m16n8k64,a=e4m3,b=e3m2,kind=mxf8f6f4,ordered,scale=ue8m0@sm_121a+ptx88",
]


@pytest.mark.parametrize("text", STORED_IDS)
def test_stored_ids_stay_valid(text):
    case = Case.parse(text)
    assert str(case) == text
    assert case.is_legal


@given(strategies.cases())
def test_ids_read_back(case):
    assert Case.parse(str(case)) == case


def test_order_and_defaults_do_not_matter_when_reading():
    loose = "ldmatrix:type=b16,trans=no,num=1,shape=m8n8@90/opt=2"
    assert str(Case.parse(loose)) == "ldmatrix:shape=m8n8,num=1,type=b16@sm_90+ptx78"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("movmatrx@sm_90", "the nearest is movmatrix"),
        ("movmatrix", "names no target"),
        ("movmatrix:shap=m8n8@sm_90", "the nearest is shape"),
        ("movmatrix:trans,trans@sm_90", "set twice"),
        ("ldmatrix:shape=m8n8@sm_90", "needs a value for num"),
        ("movmatrix@sm_90/offset=32", "takes no address"),
        ("movmatrix@sm_90/opt=4", "from 0 to 3"),
        ("movmatrix@sm_90/sed=4", "the nearest is seed"),
        ("movmatrix@sm_90/from=c", "unknown language"),
    ],
)
def test_bad_ids(text, message):
    with pytest.raises(DifftestError, match=re.escape(message)):
        Case.parse(text)


@pytest.mark.parametrize(
    ("sources", "holds"),
    [("a.nan", True), ("a.nan+b.argument", True), ("a.one+b.argument", False), ("b.one", False)],
)
def test_a_pattern_names_one_source_among_others(sources, holds):
    case = Case.parse(f"gfx-div:form=trig_preop_f64@gfx900+wave64/with={sources}")
    assert CasePattern.parse("gfx-div/with=a.nan").matches(case) is holds
    assert CasePattern.parse("gfx-div/with=a.nan+b.*").matches(case) is (holds and "b." in sources)
