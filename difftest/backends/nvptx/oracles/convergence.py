"""Is each warp-wide op still run by the whole warp at once?

Every flow has a branch that some lanes take and some do not. So an op that was moved into an arm,
or copied into both, is reached by part of the warp when the interpreter runs the code.
"""

from difftest.backends.nvptx.oracles import execute
from difftest.model.faults import Kind
from difftest.oracles.evidence import Complaint, Evidence, Opinion


def judge(evidence: Evidence) -> Opinion:
    if not evidence.case.program.context.has_branches:
        return False
    opinion = execute.judge(evidence)
    is_other = isinstance(opinion, Complaint) and opinion.kind is not Kind.DIVERGENCE
    return is_other or opinion
