//! The messages of a client that has logged in, as plain values.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use futures::{SinkExt, StreamExt};
use pgwire::api::ClientInfo;
use pgwire::messages::data::{DataRow, FieldDescription, NoData, ParameterDescription, RowDescription};
use pgwire::messages::extendedquery::{BindComplete, CloseComplete, ParseComplete, PortalSuspended};
use pgwire::messages::response::{
    CommandComplete, EmptyQueryResponse, ErrorResponse, NoticeResponse, ReadyForQuery, TransactionStatus,
};
use pgwire::messages::startup::{BackendKeyData, ParameterStatus, SecretKey};
use pgwire::messages::{PgWireBackendMessage as Reply, PgWireFrontendMessage as Request};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyConnectionError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use tokio::runtime::Runtime;
use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard};
use tokio_util::sync::CancellationToken;

use super::login::Socket;

/// Twice the longest SQL that the planner takes.
const MAX_MESSAGE_BYTES: u64 = 4 << 20;

/// Replies are buffered until `flush`. Any method raises `ConnectionError` once the client is gone.
#[pyclass(frozen)]
pub(crate) struct PostgresClient {
    /// What the client's startup message named, such as `database`.
    #[pyo3(get)]
    startup: HashMap<String, String>,
    socket: Mutex<Option<Socket>>,
    closed: CancellationToken,
    runtime: Arc<Runtime>,
}

impl PostgresClient {
    pub(super) fn new(socket: Socket, runtime: Arc<Runtime>, closed: CancellationToken) -> Self {
        Self { startup: socket.metadata().clone(), socket: Mutex::new(Some(socket)), closed, runtime }
    }

    async fn socket(&self) -> io::Result<MappedMutexGuard<'_, Socket>> {
        MutexGuard::try_map(self.socket.lock().await, Option::as_mut).map_err(|_| io::ErrorKind::NotConnected.into())
    }

    fn wait<T: Send>(&self, py: Python<'_>, work: impl Future<Output = io::Result<T>> + Send) -> PyResult<T> {
        let outcome = py.detach(|| self.runtime.block_on(self.closed.run_until_cancelled(work)));
        let outcome = outcome.unwrap_or_else(|| Err(io::ErrorKind::ConnectionAborted.into()));
        outcome.map_err(|error| PyConnectionError::new_err(error.to_string()))
    }

    fn feed(&self, py: Python<'_>, reply: Reply) -> PyResult<()> {
        self.wait(py, async { self.socket().await?.feed(reply).await })
    }
}

#[pymethods]
impl PostgresClient {
    /// The next message's name and fields. After `invalid`, whose field is the cause, nothing more can be read.
    fn receive(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        let (request, allowance) = self.wait(py, async {
            let mut socket = self.socket().await?;
            socket.get_mut().reader_mut().set_limit(MAX_MESSAGE_BYTES);
            Ok((socket.next().await, socket.get_ref().reader().limit()))
        })?;
        let name = Option::<String>::unwrap_or_default;
        match request {
            Some(Ok(Request::Query(query))) => ("query", query.query).into_py_any(py),
            Some(Ok(Request::Parse(parse))) => {
                ("parse", name(parse.name), parse.query, parse.type_oids).into_py_any(py)
            }
            Some(Ok(Request::Bind(bind))) => {
                let values: Vec<Option<&[u8]>> = bind.parameters.iter().map(Option::as_deref).collect();
                let (formats, result_formats) = (bind.parameter_format_codes, bind.result_column_format_codes);
                ("bind", name(bind.portal_name), name(bind.statement_name), formats, values, result_formats)
                    .into_py_any(py)
            }
            Some(Ok(Request::Describe(it))) => ("describe", char::from(it.target_type), name(it.name)).into_py_any(py),
            Some(Ok(Request::Close(it))) => ("close", char::from(it.target_type), name(it.name)).into_py_any(py),
            Some(Ok(Request::Execute(it))) => ("execute", name(it.name), it.max_rows).into_py_any(py),
            Some(Ok(Request::Flush(_))) => ("flush",).into_py_any(py),
            Some(Ok(Request::Sync(_))) => ("sync",).into_py_any(py),
            Some(Ok(Request::CopyData(_) | Request::CopyDone(_) | Request::CopyFail(_))) => ("copy",).into_py_any(py),
            Some(Ok(Request::Terminate(_))) | None => Err(PyConnectionError::new_err("the client has left")),
            Some(Ok(_)) => ("invalid", "a message is out of place").into_py_any(py),
            Some(Err(_)) if allowance == 0 => {
                ("invalid", format!("a message is longer than {} MB", MAX_MESSAGE_BYTES >> 20)).into_py_any(py)
            }
            Some(Err(error)) => ("invalid", error.to_string()).into_py_any(py),
        }
    }

    /// Sends one of the messages that have no fields.
    fn signal(&self, py: Python<'_>, name: &str) -> PyResult<()> {
        let reply = match name {
            "parsed" => Reply::ParseComplete(ParseComplete::new()),
            "bound" => Reply::BindComplete(BindComplete::new()),
            "closed" => Reply::CloseComplete(CloseComplete::new()),
            "suspended" => Reply::PortalSuspended(PortalSuspended::new()),
            "no data" => Reply::NoData(NoData::new()),
            "empty" => Reply::EmptyQueryResponse(EmptyQueryResponse::new()),
            _ => return Err(PyValueError::new_err(format!("there is no message {name:?}"))),
        };
        self.feed(py, reply)
    }

    /// The key is no secret, since a request to cancel has no effect.
    fn identify(&self, py: Python<'_>, process: i32) -> PyResult<()> {
        self.feed(py, Reply::BackendKeyData(BackendKeyData::new(process, SecretKey::I32(0))))
    }

    fn setting(&self, py: Python<'_>, name: String, value: String) -> PyResult<()> {
        self.feed(py, Reply::ParameterStatus(ParameterStatus::new(name, value)))
    }

    fn parameters(&self, py: Python<'_>, oids: Vec<u32>) -> PyResult<()> {
        self.feed(py, Reply::ParameterDescription(ParameterDescription::new(oids)))
    }

    /// Each column's name, and its type's OID, size and format.
    fn columns(&self, py: Python<'_>, columns: Vec<(String, u32, i16, i16)>) -> PyResult<()> {
        let field = |(name, oid, size, format)| FieldDescription::new(name, 0, 0, oid, size, -1, format);
        self.feed(py, Reply::RowDescription(RowDescription::new(columns.into_iter().map(field).collect())))
    }

    fn rows(&self, py: Python<'_>, rows: Vec<Vec<Option<PyBackedBytes>>>) -> PyResult<()> {
        let mut replies = Vec::with_capacity(rows.len());
        for cells in rows {
            let mut row = DataRow::default();
            row.field_count = cells.len().try_into()?;
            for cell in cells {
                let length = cell.as_ref().map_or(Ok(-1), |cell| i32::try_from(cell.len()))?;
                row.data.extend_from_slice(&length.to_be_bytes());
                row.data.extend_from_slice(cell.as_deref().unwrap_or_default());
            }
            replies.push(Reply::DataRow(row));
        }
        self.wait(py, async {
            let mut socket = self.socket().await?;
            for reply in replies {
                socket.feed(reply).await?;
            }
            Ok(())
        })
    }

    fn complete(&self, py: Python<'_>, tag: String) -> PyResult<()> {
        self.feed(py, Reply::CommandComplete(CommandComplete::new(tag)))
    }

    /// An error or a notice, as `severity` says.
    fn report(&self, py: Python<'_>, severity: &str, code: &str, message: &str, hint: Option<&str>) -> PyResult<()> {
        let fields = [(b'S', severity), (b'V', severity), (b'C', code), (b'M', message)];
        let fields = fields.into_iter().chain(hint.map(|hint| (b'H', hint)));
        let fields = fields.map(|(kind, text)| (kind, text.replace('\0', "\\0"))).collect();
        match severity {
            "ERROR" | "FATAL" => self.feed(py, Reply::ErrorResponse(ErrorResponse::new(fields))),
            _ => self.feed(py, Reply::NoticeResponse(NoticeResponse::new(fields))),
        }
    }

    /// `status` is `I` when idle, `T` in a transaction and `E` in a failed one.
    fn ready(&self, py: Python<'_>, status: char) -> PyResult<()> {
        let status = match status {
            'T' => TransactionStatus::Transaction,
            'E' => TransactionStatus::Error,
            _ => TransactionStatus::Idle,
        };
        self.feed(py, Reply::ReadyForQuery(ReadyForQuery::new(status)))
    }

    fn flush(&self, py: Python<'_>) -> PyResult<()> {
        self.wait(py, async { self.socket().await?.flush().await })
    }

    /// Ends any wait on this client, from any thread, and closes its connection.
    fn hang_up(&self, py: Python<'_>) {
        self.closed.cancel();
        py.detach(|| drop(self.socket.blocking_lock().take()));
    }
}
