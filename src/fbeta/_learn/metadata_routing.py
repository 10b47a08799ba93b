"""Routing the arguments of `FBetaClassifier.fit` to the model, the splitter and the tuning."""

from collections.abc import Iterable
from inspect import Parameter, signature
from typing import Any, NamedTuple

from sklearn import get_config
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import (
    MetadataRequest,
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
)

from fbeta._core.types import Array, Data

# The wrapper uses these itself, so it is no error if nothing within it takes them.
_OWN_METADATA = ("sample_weight", "groups")


class Routed(NamedTuple):
    """The metadata of one fit, by destination."""

    model: dict[str, Any]
    splitter: dict[str, Any]
    tuning_weights: Array | None


def make_router(wrapper: Any) -> MetadataRouter:
    """Combine the wrapper's own requests with those of its estimator and its splitter."""
    router = MetadataRouter(owner=type(wrapper).__name__).add_self_request(wrapper)
    for_model = _explicit_requests(wrapper.estimator, "fit")
    for_splitter = _explicit_requests(wrapper.cv, "split")
    router.add(estimator=for_model, method_mapping=_from_fit_to("fit"))
    router.add(splitter=for_splitter, method_mapping=_from_fit_to("split"))
    return router


def route(wrapper: Any, weights: Array | None, groups: Data, params: dict[str, Any]) -> Routed:
    """Share out the metadata: by request if scikit-learn's routing is on, and else by name."""
    estimator = wrapper.estimator
    if not get_config()["enable_metadata_routing"]:
        if weights is not None:
            params = {_weight_parameter(estimator): weights, **params}
        return Routed(model=params, splitter={"groups": groups}, tuning_weights=weights)

    offered = {"sample_weight": weights, "groups": groups, **params}
    offered = {name: value for name, value in offered.items() if value is not None}
    for_model = _requested_values(estimator, "fit", offered)
    for_splitter = {"groups": groups} | _requested_values(wrapper.cv, "split", offered)

    # What nobody has asked for or declined goes to the model, as it does without routing.
    claimed = _requested_names(estimator, "fit", offered)
    claimed |= _requested_names(wrapper.cv, "split", params)
    for name, value in offered.items():
        if name not in claimed and _takes_unrequested(estimator, name):
            for_model[name] = value

    # Weights that the wrapper has declined arrive all the same, if the model asks for them.
    own_requests = dict(make_router(wrapper))["$self_request"].router.fit.requests
    if own_requests.get("sample_weight") is False and "sample_weight" in claimed:
        weights = None
    return Routed(model=for_model, splitter=for_splitter, tuning_weights=weights)


def _from_fit_to(method: str) -> MethodMapping:
    return MethodMapping().add(caller="fit", callee=method)


def _explicit_requests(consumer: Any, method: str) -> MetadataRequest:
    """Return the requests of `consumer`, without those that it has left unset.

    An outer router hands on unset names too, and `fit` would take those for the wrapper's own.
    """
    request = MetadataRequest(owner=type(consumer).__name__)
    candidates = _mentioned_names(get_routing_for_object(consumer), method)
    for name in _requested_names(consumer, method, candidates):
        getattr(request, method).add_request(param=name, alias=True)
    return request


def _mentioned_names(routing: Any, method: str) -> set[str]:
    """Collect every name and alias in a request or, at any depth, in a router."""
    if isinstance(routing, MetadataRequest):
        requests = getattr(routing, method).requests
        aliases = {alias for alias in requests.values() if isinstance(alias, str)}
        return set(requests) | aliases
    names: set[str] = set()
    for _, child in routing:
        for _, callee in child.mapping:
            names |= _mentioned_names(child.router, callee)
    return names


def _requested_names(consumer: Any, method: str, offered: Iterable[str]) -> set[str]:
    """Return the `offered` names that `consumer`, or anything within it, asks for."""
    return set(get_routing_for_object(consumer).consumes(method, list(offered)))


def _requested_values(consumer: Any, method: str, offered: dict[str, Any]) -> dict[str, Any]:
    """Return what `consumer` asks for, under the names by which its method takes it."""
    claimed = {name: offered[name] for name in _requested_names(consumer, method, offered)}
    return _routed_to(consumer, method, claimed)


def _routed_to(consumer: Any, method: str, metadata: dict[str, Any]) -> dict[str, Any]:
    router = MetadataRouter(owner="FBetaClassifier")
    router.add(consumer=consumer, method_mapping=_from_fit_to(method))
    return dict(router.route_params(caller="fit", params=metadata)["consumer"][method])


def _takes_unrequested(estimator: Any, name: str) -> bool:
    """Decide whether to pass on `name`, which the estimator has not asked for."""
    if name == "groups":
        return False
    request = get_routing_for_object(estimator)
    if not isinstance(request, MetadataRequest):
        # A pipeline or a search. It says itself which of its parts has yet to make a request.
        return name not in _OWN_METADATA or name in _routed_to(estimator, "fit", {name: True})
    if request.fit.requests.get(name) is None:
        if name == "sample_weight":
            _check_takes_weights(estimator)
        return True
    if name not in _OWN_METADATA:
        raise TypeError(
            f"fit was given {name}, which {type(estimator).__name__} does not request; "
            f"leave it out, or call the estimator's set_fit_request({name}=True)"
        )
    return False


def _weight_parameter(estimator: Any) -> str:
    """Return the name under which the estimator's ``fit`` takes weights, without routing."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return f"{name}__{_weight_parameter(last)}"
    _check_takes_weights(estimator)
    return "sample_weight"


def _check_takes_weights(estimator: Any) -> None:
    parameters = signature(estimator.fit).parameters.values()
    if not any(p.name == "sample_weight" or p.kind is Parameter.VAR_KEYWORD for p in parameters):
        raise TypeError(
            f"{type(estimator).__name__}.fit takes no sample_weight; to weight the tuning alone, "
            "fit it yourself on other rows and pass it in a FrozenEstimator"
        )
