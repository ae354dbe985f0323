"""The public search for shifts, and what it shares with their sampler."""

import operator

from bayeslie.catalogue.heterogeneous import BACKGROUND, Heterogeneous
from bayeslie.catalogue.model import Description, ModelLike
from bayeslie.data import AlignmentSource, PartitionSource, TreeSource, read_alignment
from bayeslie.errors import check_choice
from bayeslie.inference.ml.maximum import warn_if_unconverged
from bayeslie.inference.prepare import prepare
from bayeslie.inference.runtime.workers import working
from bayeslie.inference.shifts.groups import Regrouping
from bayeslie.inference.shifts.search import Search
from bayeslie.inference.site_models.enrich import enrich, is_automatic
from bayeslie.likelihood.build import single_model
from bayeslie.likelihood.inputs import Outgroup
from bayeslie.limits import check_limit
from bayeslie.progress import progress
from bayeslie.results.fit import Fit


def shift_inputs(
    alignment: AlignmentSource,
    model: Description,
    tree: TreeSource | None,
    outgroup: Outgroup,
    share: str | None,
    effect: str | None,
    *,
    to_sample: bool,
    enriches: bool = False,
) -> Regrouping:
    alignment = read_alignment(alignment)

    def unshifted(own: Description) -> Description:
        return Heterogeneous(own, share=share, assignment=(BACKGROUND,), effect=effect).resolved(alignment)

    base, known = unshifted(model), None
    check_limit("taxa in a search for shifts", alignment.n_taxa)
    inputs = prepare(alignment, tree, outgroup)
    if (
        enriches
        and not (found := enrich(inputs, model.resolved(alignment), to_sample=to_sample)).enrichment.is_empty
    ):
        model, known = found.enrichment(model.resolved(alignment)), found.fit
        base = unshifted(model)
    return Regrouping(inputs.sites(rooted=to_sample or base.sees_root), base, model.name, known)


def find_shifts(
    alignment: AlignmentSource,
    model: ModelLike,
    *,
    tree: TreeSource | None = None,
    outgroup: Outgroup = None,
    share: str | None = None,
    effect: str | None = None,
    root_frequencies: str | None = None,
    partitions: PartitionSource | None = None,
    site_model: str | None = "auto",
    criterion: str = "bic",
    progressbar: bool = True,
) -> Fit:
    """The best assignment of edges to rate matrices that a greedy search finds, by "bic" or "aicc".

    `fit.groups` lists each group's edges, as `Heterogeneous` takes them in `edges`. The criterion does not
    charge for the search itself, so AICc finds groups in homogeneous data too; `sample_shifts` does charge.
    `share` and `effect` are as for `Heterogeneous`. With `partitions`, all parts have the same groups.

    Sites that differ look like shifts, so by default the model is given the rate classes, parts and mixture
    components that it needs, and `fit.model` names the result. `site_model=None` takes it as written.
    """
    check_choice("criterion", criterion, ("aicc", "bic"))
    with working(), progress(0, "search", "fits", progressbar) as bar:
        base = single_model(model, root_frequencies, partitions)
        regrouping = shift_inputs(
            alignment, base, tree, outgroup, share, effect, to_sample=False, enriches=is_automatic(site_model)
        )
        search = Search(regrouping, operator.attrgetter(criterion), nested=False)
        return warn_if_unconverged(search.fits[search.run(bar)])
