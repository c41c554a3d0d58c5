//! Where answers come from: a store that is read here, or the operator.

use logcollection_reader::http::Route;
use logcollection_reader::{
    Choice, CollectionRow, End, Event, Library, Listing, Log, Problem, Reading, RunRow, Scope, Start, StreamRow, Why,
};

use crate::operator::{Download, Operator};

pub enum Source {
    Store(Library),
    Operator(Box<Operator>),
}

/// The events of one read.
pub enum Events {
    Store(Box<Log>),
    Operator(Box<Download>),
}

pub enum Step {
    Event(Event),
    End(End),
}

impl Source {
    pub async fn collections(&self, scope: &Scope) -> Result<Listing<CollectionRow>, Problem> {
        let route = if scope.namespace.is_some() { Route::Collections } else { Route::AllCollections };
        match self {
            Self::Store(library) => library.collections(scope).await,
            Self::Operator(operator) => operator.ask(route, scope, &Choice::default()).await,
        }
    }

    pub async fn runs(&self, scope: &Scope) -> Result<Listing<RunRow>, Problem> {
        match self {
            Self::Store(library) => library.runs(scope).await,
            Self::Operator(operator) => operator.ask(Route::Runs, scope, &Choice::default()).await,
        }
    }

    pub async fn streams(&self, scope: &Scope, choice: &Choice) -> Result<Listing<StreamRow>, Problem> {
        match self {
            Self::Store(library) => library.streams(scope, choice).await,
            Self::Operator(operator) => operator.ask(Route::Streams, scope, choice).await,
        }
    }

    pub async fn why(&self, scope: &Scope, choice: &Choice) -> Result<Why, Problem> {
        match self {
            Self::Store(library) => library.why(scope, choice).await,
            Self::Operator(operator) => operator.ask(Route::Why, scope, choice).await,
        }
    }

    pub async fn log(&self, scope: &Scope, choice: &Choice, reading: &Reading) -> Result<(Start, Events), Problem> {
        match self {
            Self::Store(library) => {
                let log = library.log(scope, choice, reading).await?;
                Ok((log.start.clone(), Events::Store(Box::new(log))))
            }
            Self::Operator(operator) => {
                let (start, download) = operator.log(scope, choice, reading).await?;
                Ok((start, Events::Operator(Box::new(download))))
            }
        }
    }
}

impl Events {
    pub async fn next(&mut self) -> Result<Step, Problem> {
        match self {
            Self::Store(log) => Ok(log.next().await.map_or_else(|| Step::End(log.end()), Step::Event)),
            Self::Operator(download) => download.next().await,
        }
    }
}
