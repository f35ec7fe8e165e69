//! A server's OpenAPI document, made from the routes that it serves.

use utoipa::ToSchema;
use utoipa::openapi::path::{HttpMethod, OperationBuilder, PathItem};
use utoipa::openapi::request_body::RequestBodyBuilder;
use utoipa::openapi::security::{HttpAuthScheme, HttpBuilder, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{
    self, ComponentsBuilder, InfoBuilder, OpenApi, OpenApiBuilder, PathsBuilder, Ref, ResponseBuilder,
};
use veilsum_common::text::thousands;
use veilsum_common::{Access, Content, Method, Route};

use super::problem::MEDIA_TYPE;
use crate::problem::ProblemDocument;
use crate::routes;

const ABOUT: &str = "Bodies of type application/vnd.veilsum are the binary messages of docs/formats.md, named here by \
    their kind. Every request may safely be repeated.";
const REFUSAL: &str = "A refusal (RFC 9457). Statuses 408, 429, 503 and 507 are temporary, and come with Retry-After.";

pub(super) fn document<Status: ToSchema>(title: &str, served: impl Iterator<Item = Route>) -> OpenApi {
    let mut paths = PathsBuilder::new();
    for route in served {
        let schema = (route == routes::STATUS).then(|| Ref::from_schema_name(Status::name()));
        let method = if route.method == Method::Get { HttpMethod::Get } else { HttpMethod::Post };
        paths = paths.path(route.path, PathItem::new(method, operation(route, schema)));
    }
    let bearer = |about: &str| {
        SecurityScheme::Http(HttpBuilder::new().scheme(HttpAuthScheme::Bearer).description(Some(about)).build())
    };
    let mut nested = Vec::new();
    Status::schemas(&mut nested);
    let components = ComponentsBuilder::new()
        .schema_from::<ProblemDocument>()
        .schema_from::<Status>()
        .schemas_from_iter(nested)
        .security_scheme("operator", bearer("The contents of operator.token."))
        .security_scheme("peer", bearer("Derived from the key that only the two servers have."));
    let info = InfoBuilder::new().title(title).version("1").description(Some(ABOUT));
    OpenApiBuilder::new().info(info).paths(paths).components(Some(components.build())).build()
}

fn operation(route: Route, reply_schema: Option<Ref>) -> OperationBuilder {
    let response = |about: &str, media_type: &str, schema: Option<Ref>| {
        ResponseBuilder::new().description(about).content(media_type, openapi::Content::new(schema))
    };
    let request = (route.request != Content::Nothing).then(|| {
        let about =
            format!("{} At most {} bytes.", route.request.description(), thousands(route.max_request_bytes as u64));
        RequestBodyBuilder::new()
            .description(Some(about))
            .content(route.request.media_type(), openapi::Content::default())
            .build()
    });
    let scheme = match route.access {
        Access::Public => None,
        Access::Operator => Some("operator"),
        Access::Peer => Some("peer"),
    };
    OperationBuilder::new()
        .operation_id(Some(route.name))
        .summary(Some(route.summary))
        .request_body(request)
        .response("200", response(route.reply.description(), route.reply.media_type(), reply_schema))
        .response("default", response(REFUSAL, MEDIA_TYPE, Some(Ref::from_schema_name(ProblemDocument::name()))))
        .securities(scheme.map(|scheme| [SecurityRequirement::new(scheme, [""; 0])]))
}
