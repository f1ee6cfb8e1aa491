"""The kinds of panel and variable that the dashboards are made of."""

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

SOURCE = options.DataSourceRef(type_val="prometheus", uid="${datasource}")


def new_board(uid: str, title: str, description: str) -> dashboard.Dashboard:
    others = dashboard.DashboardLink("twostack").type(model.DashboardLinkType.DASHBOARDS)
    others.build().placement = None  # The SDK's default hides the link in a menu.
    return (
        dashboard.Dashboard(title)
        .uid(uid)
        .description(description)
        .tags(["twostack"])
        .link(others.tags(["twostack"]).keep_time(True))
        .refresh("10s")
        .time("now-15m", "now")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .with_variable(
            dashboard.DatasourceVariable("datasource").label("Source").type("prometheus")
        )
    )


def one_of(label: str, series: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(label)
        .label(label.capitalize())
        .datasource(SOURCE)
        .query(f"label_values({series}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )


def any_of(label: str, series: str) -> dashboard.QueryVariable:
    everything = model.VariableOption(text="All", value="$__all")
    return one_of(label, series).multi(True).include_all(True).all_value(".*").current(everything)


def query(expression: str, name: str = "A") -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(SOURCE).ref_id(name).expr(expression)


def chart(title: str, description: str, unit: str, *lines: tuple[str, str]) -> timeseries.Panel:
    legend = (
        common.VizLegendOptions().show_legend(True).display_mode(options.LegendDisplayMode.LIST)
    )
    tooltip = common.VizTooltipOptions().mode(options.TooltipDisplayMode.MULTI)
    panel = timeseries.Panel().title(title).description(description).unit(unit).datasource(SOURCE)
    for name, (expression, label) in zip("ABCD", lines, strict=False):
        panel.with_target(query(expression, name).legend_format(label).range())
    return (
        panel.height(8)
        .axis_soft_min(0)
        .fill_opacity(8)
        .show_points(options.VisibilityMode.NEVER)
        .legend(legend.placement(options.LegendPlacement.BOTTOM))
        .tooltip(tooltip.sort(options.SortOrder.DESCENDING))
    )


def number(title: str, description: str, unit: str, expression: str) -> stat.Panel:
    panel = stat.Panel().title(title).description(description).unit(unit).datasource(SOURCE)
    return (
        panel.with_target(query(expression).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .color_mode(options.BigValueColorMode.NONE)
        .graph_mode(options.BigValueGraphMode.NONE)
        .span(4)
        .height(4)
    )


def ranking(expression: str) -> table.Panel:
    columns = {"excludeByName": {"Time": True}, "renameByName": {"Value": "value"}}
    return (
        table.Panel()
        .title("Top keys now")
        .description("The newest committed value of each of the highest keys.")
        .unit("short")
        .datasource(SOURCE)
        .with_target(query(expression).instant().format(PromQueryFormat.TABLE))
        .with_transformation(model.DataTransformerConfig(id_val="organize", options=columns))
        # Keys are text even where they look like numbers.
        .override_by_name("key", [model.DynamicConfigValue(id_val="unit", value="string")])
    )
